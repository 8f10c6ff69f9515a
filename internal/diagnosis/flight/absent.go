package flight

import "github.com/mpiguard/mpiguard/internal/diagnosis/straggler"

// This file finds the members that have not entered a collective in which others still are.

// openKey names a collective that some rank is still in. A call that Region.restore has made has no number, and is known by its group alone.
type openKey struct {
	collectiveID
	group    straggler.Whom
	restored bool
}

// lastCollective is the last of a group's collectives that a member's ring shows, if known is set.
type lastCollective struct {
	number uint32
	// start is by rank 0's clock.
	start                 int64
	known, open, restored bool
}

// openCollective has the seconds for which each rank has been in it.
type openCollective struct {
	seconds map[int]float64
	// start is the earliest, by rank 0's clock.
	start int64
}

func (w *waits) noteMember(group straggler.Whom, rank int, last lastCollective) {
	if w.members[group] == nil {
		w.members[group] = map[int]lastCollective{}
	}
	w.members[group][rank] = last
}

func (w *waits) addCollectives(region *Region, calls []Call, started int64) {
	rank := int(region.Rank)
	for _, group := range &region.Totals.History.Groups {
		if group != straggler.Nobody {
			w.noteMember(group, rank, lastCollective{})
		}
	}
	for i := range calls {
		c := &calls[i]
		if w.world == straggler.Nobody && region.Text(c.Object) == "world" {
			w.world = c.group()
		}
		if c.Kind != Collective {
			continue
		}
		w.noteMember(c.group(), rank, lastCollective{number: c.Turn, start: started + c.Start, known: true, open: c.End == 0, restored: c.isRestored()})
		if c.End != 0 || c.listens() {
			continue
		}
		key := openKey{collectiveID{c.ID, c.Turn}, c.group(), c.isRestored()}
		if w.open[key] == nil {
			w.open[key] = &openCollective{seconds: map[int]float64{}, start: started + c.Start}
		}
		w.open[key].start = min(w.open[key].start, started+c.Start)
		w.open[key].seconds[rank] = seconds(max(region.Alive-c.Start, 0))
	}
}

// hasEntered tells whether the member has entered the collective, by their numbers. Where a number is lost,
// a member has entered if it is in a collective of the group, or has begun one since start.
func (last lastCollective) hasEntered(key openKey, start int64) bool {
	if key.restored || last.restored {
		return last.known && (last.open || last.start >= start)
	}
	return last.known && int32(last.number-key.number) >= 0
}

// absentFrom returns the members that have not entered an open collective.
func (w *waits) absentFrom(key openKey) (absent []*waiter) {
	members := w.members[key.group]
	for rank, last := range members {
		if !last.hasEntered(key, w.open[key].start) {
			absent = append(absent, w.of(rank))
		}
	}
	if key.group == w.world {
		for rank, k := range w.ranks {
			_, listed := members[rank]
			if !listed && k.recorded {
				absent = append(absent, k)
			}
		}
	}
	return absent
}

// chargeAbsent divides the waits in each open collective among the members that have not entered it. Those waits are links of a chain too.
func (w *waits) chargeAbsent() {
	for key, open := range w.open {
		absent := w.absentFrom(key)
		if len(absent) == 0 {
			continue
		}
		delete(w.turns, key.collectiveID) // The last to have come so far has held nobody up.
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
