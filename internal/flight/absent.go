package flight

import "github.com/mpiguard/mpiguard/internal/straggler"

// attendance finds the members that have not entered a collective in which others still are.
type attendance struct {
	// members has the ranks that are known to belong to a group, each with the last of its collectives that their rings show.
	members map[straggler.Whom]map[int]lastTurn
	open    map[turn]*openCollective
}

type lastTurn struct {
	number uint32
	known  bool
}

// openCollective has the seconds for which each rank has been in it.
type openCollective struct {
	seconds map[int]float64
	// ofWorld says that all ranks are members, even if this is their first collective.
	ofWorld bool
}

func (a attendance) note(group straggler.Whom, rank int, last lastTurn) {
	if a.members[group] == nil {
		a.members[group] = map[int]lastTurn{}
	}
	a.members[group][rank] = last
}

func (a attendance) add(region *Region, calls []Call) {
	rank := int(region.Rank)
	for _, group := range &region.Totals.History.Groups {
		if group != straggler.Nobody {
			a.note(group, rank, lastTurn{})
		}
	}
	for i := range calls {
		c := &calls[i]
		if c.Kind != Collective {
			continue
		}
		a.note(straggler.Group(c.ID), rank, lastTurn{c.Turn, true})
		if c.End != 0 || c.listens() {
			continue
		}
		key := turn{c.ID, c.Turn}
		if a.open[key] == nil {
			a.open[key] = &openCollective{seconds: map[int]float64{}, ofWorld: region.Text(c.Object) == "world"}
		}
		a.open[key].seconds[rank] = seconds(max(region.Alive-c.Start, 0))
	}
}

// absentFrom returns the members that have not entered an open collective.
func (w waits) absentFrom(key turn) (absent []*waiter) {
	members := w.attendance.members[straggler.Group(key.id)]
	for rank, last := range members {
		if !last.known || int32(last.number-key.number) < 0 {
			absent = append(absent, w.of(rank))
		}
	}
	if w.attendance.open[key].ofWorld {
		for rank, k := range w.ranks {
			if _, listed := members[rank]; !listed && k.recorded {
				absent = append(absent, k)
			}
		}
	}
	return absent
}

// chargeAbsent divides the waits in each open collective among the members that have not entered it. Those waits are links of a chain too.
func (w waits) chargeAbsent() {
	for key, open := range w.attendance.open {
		absent := w.absentFrom(key)
		if len(absent) == 0 {
			continue
		}
		delete(w.turns, key) // The last to have come so far has held nobody up.
		next := absent[0].number
		for _, k := range absent {
			next = min(next, k.number)
		}
		var sum, longest float64
		for rank, waited := range open.seconds {
			sum, longest = sum+waited, max(longest, waited)
			w.of(rank).waitFor(next, waited)
		}
		for _, k := range absent {
			k.caused, k.longest = k.caused+sum/float64(len(absent)), max(k.longest, longest)
		}
	}
}
