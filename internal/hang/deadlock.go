package hang

import (
	"fmt"
	"slices"
)

// Deadlock says why ranks that all wait for each other will never go on, or gives "". Unlike
// a Finding's Proof it leaves out of account what we cannot see, such as a timer or a thread in C.
func Deadlock(s Snapshot, size int, finding Finding) string {
	// A rank is frozen if it has waits, and nothing else.
	const waiting, free, accompanied = 1, 2, 4
	states := make([]uint8, size)
	for i := range s.Groups {
		g, state := &s.Groups[i], uint8(waiting)
		switch {
		case g.Background || g.Kind == Idle:
			continue
		case g.Kind == Finished:
		case !g.Firm || !g.Still || g.Shared || g.Kind == Busy || g.Kind == Access:
			state = free
		case !g.stuck():
			state |= accompanied
		}
		for rank := range g.members() {
			states[rank] |= state
		}
	}
	switch {
	case len(finding.Cycle) > 0 && !slices.ContainsFunc(finding.Cycle, func(rank int) bool { return states[rank] != waiting }):
		return fmt.Sprintf("rank %d is on a cycle of waits", finding.Cycle[0])
	case !finding.Slow && !slices.ContainsFunc(states, func(state uint8) bool { return state&^accompanied != waiting }) &&
		slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Kind >= Send && !g.Background }):
		return "every rank waits for another"
	}
	return ""
}

// HasStandardSend tells whether a rank waits for a send that a library may buffer.
func HasStandardSend(s Snapshot) bool {
	return slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Kind == Send && !g.Background && g.Op != "Ssend" && g.Op != "Issend" })
}
