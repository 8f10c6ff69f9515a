package flight

import (
	"cmp"
	"slices"

	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
)

// addOpenCalls completes the ring's calls from the totals' table of those in progress. That table also has Finalize, and the
// calls whose place in the ring later ones have taken. It knows of a listener before its call ends.
func (r *Region) addOpenCalls(calls []Call) []Call {
	inRing := len(calls)
	for _, open := range &r.Totals.Open {
		if open.Start <= 0 || open.Start >= timeLimit/2 || int(open.Row) >= len(r.Totals.Rows) {
			continue
		}
		i := slices.IndexFunc(calls[:inRing], func(c Call) bool { return c.Start == open.Start && c.End == 0 })
		hasEnded := func(c Call) bool { return c.Start == open.Start } // The pages of a running rank are copied one after another.
		switch {
		case i >= 0 && open.Listens != 0:
			calls[i].Listens = 1
		case i < 0 && !slices.ContainsFunc(calls[:inRing], hasEnded):
			calls = append(calls, r.restore(open))
		}
	}
	if len(calls) > inRing {
		slices.SortStableFunc(calls, func(a, b Call) int { return cmp.Compare(a.Start, b.Start) })
	}
	return calls
}

// restore makes a call of an entry in that table. It has no number, object, turn or tag. A collective has its group in place of an ID.
func (r *Region) restore(open OpenCall) Call {
	row := &r.Totals.Rows[open.Row]
	c := Call{Start: open.Start, Peer: NoPeer, Tag: AnyTag, Name: row.Name, Line: row.Line, Kind: Wait, Listens: uint8(min(open.Listens, 1))}
	peer, hasPeer := open.Whom.Peer()
	switch {
	case r.Text(row.Name) == "Finalize": // A rank that is there has not entered the collective in which others wait.
		c.Kind = Other
	case open.Whom.IsGroup():
		c.Kind, c.ID = Collective, uint64(open.Whom)
	case hasPeer:
		c.Kind, c.Peer = Message, int32(peer)
	case open.Whom == straggler.AnyRank:
		c.Kind, c.Peer = Message, AnyPeer
	}
	return c
}

func (c *Call) isRestored() bool { return c.Number == 0 }

// group stands for the members of the call's object.
func (c *Call) group() straggler.Whom {
	if c.isRestored() {
		return straggler.Whom(c.ID)
	}
	return straggler.Group(c.ID)
}

// callsUntil returns the calls as they were at a time. It changes those that it is given.
func callsUntil(calls []Call, until int64) []Call {
	calls = slices.DeleteFunc(calls, func(c Call) bool { return c.Start > until })
	for i := range calls {
		if calls[i].End > until {
			calls[i].End = 0
		}
	}
	return calls
}
