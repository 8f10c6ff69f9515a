package hang

import (
	"fmt"
	"slices"
)

// Deadlock says why ranks that all wait for each other will never go on, or gives "". Unlike
// a Finding's Proof it needs no rank in Finalize, Free or Close, so it is for check=strict only.
func Deadlock(s Snapshot, size int, finding Finding) string {
	a := newAnalysis(s, size)
	switch {
	case a.stuckOnCycle(finding.Cycle):
		return fmt.Sprintf("rank %d is on a cycle of waits", finding.Cycle[0])
	case a.everyRankWaits():
		return "every rank waits for another"
	}
	return ""
}

// HasStandardSend tells whether a rank waits for a send that a library may buffer.
func HasStandardSend(s Snapshot) bool {
	return slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Kind == Send && !g.Background && g.Op != "Ssend" && g.Op != "Issend" })
}
