package hang

import (
	"fmt"
	"slices"
)

// A false proof kills a correct job. docs/hangs.md lists what each proof assumes.

// firm tells whether only the awaited call of another rank can end the wait.
func (a *analysis) firm(g *Group) bool {
	lastToRun := g.Alone && a.done+a.Dead == a.size-1
	return g.Firm && (!g.Interruptible || a.standstill || lastToRun)
}

// stuck tells whether the rank can do nothing until this wait has ended.
func (a *analysis) stuck(g *Group) bool {
	blocks := g.Kind == Collective || (g.Kind == Send || g.Kind == Receive) && !g.Long
	return blocks && !g.Maybe && g.Alone && a.firm(g) && a.seenWhole(g)
}

// stuckOnCycle tells whether every rank of the cycle is stuck, and so will never get to the call that the previous one awaits.
func (a *analysis) stuckOnCycle(cycle []int) bool {
	free := make([]bool, a.size)
	for i := range a.Groups {
		g := &a.Groups[i]
		if g.occupiesRank() && !a.stuck(g) {
			for rank := range g.members() {
				free[rank] = true
			}
		}
	}
	return len(cycle) > 0 && !slices.ContainsFunc(cycle, func(rank int) bool { return free[rank] })
}

// everyRankWaits is a standstill that no news of a death can end.
func (a *analysis) everyRankWaits() bool { return a.standstill && a.Dead == 0 && a.done < a.size }

type finishedMembers struct {
	count int
	// furthestBehind has entered the fewest collectives.
	furthestBehind int
	entered        uint64
}

func (a *analysis) finishedByObject() map[uint64]finishedMembers {
	byObject := map[uint64]finishedMembers{}
	for id, positions := range a.positions {
		var members finishedMembers
		for _, at := range positions {
			for rank := range at.Ranks.all() {
				if a.finished[rank] {
					members.count++
					if members.count == 1 {
						members.furthestBehind, members.entered = rank, at.Entered
					}
				}
			}
		}
		byObject[id] = members
	}
	return byObject
}

// proveByFinish catches a wait for a rank that has reached Finalize.
func (a *analysis) proveByFinish() string {
	if a.done == 0 {
		return ""
	}
	finished := a.finishedByObject()
	dropped := map[collectiveID]bool{} // A Cut entry has the sequence 0, and may stand for any.
	a.each(Collective, func(g *Group, rank, _ int) {
		if g.Background && a.finished[rank] {
			dropped[collectiveID{g.ID, g.Sequence}] = true
		}
	})

	waiter, proof := a.size, ""
	for i := range a.Groups {
		g := &a.Groups[i]
		if g.Background || g.Maybe || g.Cut || !a.firm(g) {
			continue
		}
		members := finished[g.ID]
		othersFinished := g.Size > 1 && (members.count == g.Size-1 || a.done == a.size-1)
		// Once the others are done with a short collective, nothing of it is left that could take time.
		short := g.Kind == Collective && !g.Closing && !g.Long && !dropped[collectiveID{g.ID, g.Sequence}] && !dropped[collectiveID{g.ID, 0}]
		for rank, peer := range g.members() {
			if rank >= waiter || a.finished[rank] {
				continue
			}
			gone := ""
			isMessage := (g.Kind == Send || g.Kind == Receive) && !a.inTransit(g, rank, peer)
			switch {
			case isMessage && peer != Any && a.finished[peer]:
				gone = fmt.Sprintf("rank %d has", peer)
			case g.Kind == Collective && a.seenWhole(g) && members.count > 0 && members.entered < g.Sequence:
				gone = fmt.Sprintf("rank %d has", members.furthestBehind)
			case othersFinished && (short || isMessage && peer == Any && g.Alone):
				gone = "every other member has"
			default:
				continue
			}
			waiter, proof = rank, fmt.Sprintf("%s reached Finalize while rank %d waits in %s on %q", gone, rank, g.name(), g.Object)
		}
	}
	return proof
}

// proveByFinishAndStandstill is proveByFinish for a call that may be waiting for something else. Then nothing else must be able to happen.
func (a *analysis) proveByFinishAndStandstill() string {
	if a.done == 0 || !a.allWaitAlone() {
		return ""
	}
	finished, waiter, proof := a.finishedByObject(), a.size, ""
	for i := range a.Groups {
		g := &a.Groups[i]
		for rank, peer := range g.members() {
			gone := peer
			members := finished[g.ID]
			if peer == Any && members.count > 0 {
				gone = members.furthestBehind
			}
			if g.Maybe && !g.Cut && rank < waiter && gone != Any && a.finished[gone] {
				waiter, proof = rank, fmt.Sprintf("rank %d has reached Finalize while rank %d waits in %s on %q, and no rank can go on", gone, rank, g.name(), g.Object)
			}
		}
	}
	return proof
}

// allWaitAlone is a standstill in which no rank has a second goroutine that could act.
func (a *analysis) allWaitAlone() bool {
	return a.everyRankWaits() && !slices.ContainsFunc(a.Groups, func(g Group) bool { return g.occupiesRank() && !g.Alone })
}

// proveByClosing catches a rank that left early through a deferred Free or
// Close, and so never gets to Finalize.
func (a *analysis) proveByClosing(cycle []int) string {
	if !a.stuckOnCycle(cycle) {
		return ""
	}
	onCycle := make(map[int]bool, len(cycle))
	for _, rank := range cycle {
		onCycle[rank] = true
	}
	return a.nameClosingRank(func(rank int) bool { return onCycle[rank] })
}

// proveByStandstill is proveByClosing where the waits form no cycle that we can
// see, as with a receive from any source: every rank waits, and nothing moves.
func (a *analysis) proveByStandstill() string {
	if !a.allWaitAlone() {
		return ""
	}
	return a.nameClosingRank(func(int) bool { return true })
}

// nameClosingRank words the proof for a candidate that is in a Free, a Close or a deferred Finalize, or gives "" if none is.
func (a *analysis) nameClosingRank(candidate func(rank int) bool) string {
	for i := range a.Groups {
		g := &a.Groups[i]
		for rank := range g.members() {
			switch {
			case !g.Closing || !candidate(rank):
			case g.Kind == Finished:
				return fmt.Sprintf("rank %d is in a deferred Finalize, and all ranks that have not reached theirs wait", rank)
			default:
				return fmt.Sprintf("rank %d is in %s on %q, which the ranks that wait for it cannot reach", rank, g.name(), g.Object)
			}
		}
	}
	return ""
}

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
