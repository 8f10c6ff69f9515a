package watchdog

import (
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/hang"
)

// describeRank says what this rank is doing. Without stacks it assumes that a
// waiting goroutine is alone, so a proof from it is only a suspicion.
func describeRank(stacks bool) hang.Snapshot {
	var s hang.Snapshot
	rank := abort.Rank()
	for _, position := range core.Positions() {
		s.Stand(rank, position)
	}
	seen := core.Observe()
	if finishing.Load() && len(seen) == 0 && !event.Dispatching() {
		s.Add(rank, hang.Activity{Kind: hang.Finished, Op: "in Finalize"}, hang.Any, nil)
		for _, o := range core.Dropped() {
			s.Add(rank, o.Activity, o.Peer, nil)
		}
		return s
	}

	var others []*goroutine
	alone := true
	if stacks {
		others = parseGoroutines(event.Goroutines())
		alone = len(slices.DeleteFunc(slices.Clone(others), func(g *goroutine) bool { return !g.canAct() })) <= 1
	}
	for _, o := range seen {
		if i := bestMatch(others, o); i >= 0 {
			o.Function, o.Place = others[i].frame.Function, others[i].frame.Place
			others = slices.Delete(others, i, i+1)
		}
		// Another goroutine could cancel a receive that is a request.
		o.Alone, o.Firm = alone, o.Firm && (alone || o.Clues != nil || o.Kind != hang.Receive)
		s.Add(rank, o.Activity, o.Peer, o.Recent)
	}
	for _, g := range others {
		a := g.activity()
		// A goroutine that waits for another explains nothing, unless the rank does nothing else.
		if len(seen) == 0 || !g.awaiting && a.Kind == hang.Busy {
			s.Add(rank, a, hang.Any, nil)
		}
	}
	return s
}

// bestMatch finds the goroutine that is in a blocking call.
func bestMatch(goroutines []*goroutine, o core.Observation) int {
	best, bestScore := -1, 0
	for i, g := range goroutines {
		if g.awaiting || o.Clues == nil {
			continue
		}
		score := 0
		if strings.Contains(g.ours, "."+o.Op) {
			score++
		}
		for _, clue := range o.Clues {
			if slices.Contains(g.arguments, clue) {
				score += 2
			}
		}
		if score > bestScore {
			best, bestScore = i, score
		}
	}
	return best
}
