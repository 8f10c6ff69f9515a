package watchdog

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// describeRank says what this rank is doing. Without stacks it assumes that a
// waiting goroutine is alone, so a proof from it is only a suspicion.
func (w *Watchdog) describeRank(stacks bool) (s hang.Snapshot) {
	defer boundAndLocate(&s)
	rank := whoami.Rank()
	for _, position := range core.Positions() {
		s.AddPosition(rank, position)
	}
	seen := core.Observe()
	for _, o := range core.InFlight() {
		s.Add(rank, o.Activity, o.Peer, nil)
	}
	if w.finishing.Load() && len(seen) == 0 && !w.Events.Dispatching() {
		// Only MPI_Finalize itself forbids a thread in C any further call.
		if !w.ownerFinishes.Load() && core.MayActInC() {
			s.Add(rank, hang.Activity{Kind: hang.Busy, Op: "in Finalize, beside a thread in C"}, hang.Any, nil)
			return s
		}
		s.Add(rank, hang.Activity{Kind: hang.Finished, Op: "in Finalize", Closing: ending.InDeferredFinalize()}, hang.Any, nil)
		return s
	}

	var goroutines []*goroutine
	if stacks {
		goroutines = parseGoroutines(traceback.Goroutines())
		for i := range seen {
			seen[i].Note = seen[i].Mismatch()
		}
	}
	describeGoroutines(&s, rank, seen, goroutines, core.HasOverdue() || core.MayActInC())
	return s
}

func boundAndLocate(s *hang.Snapshot) {
	s.Bound()
	hosts := []string{report.Host()}
	for i := range s.Groups {
		s.Groups[i].Hosts, s.Groups[i].Program = hosts, whoami.Program()
	}
}

// describeGoroutines adds a rank's waits, and what its other goroutines do. OthersCanAct says that more
// can act than those: a Free or Close whose goroutine has gone on, or a thread in C.
func describeGoroutines(s *hang.Snapshot, rank int, seen []core.Observation, goroutines []*goroutine, othersCanAct bool) {
	inForeignCalls := matchForeignCalls(seen, goroutines)
	alone := count(goroutines, (*goroutine).canAct) <= 1 && !othersCanAct
	// A wait shows itself only after a moment, and until then we do not know its context.
	allShown := count(goroutines, func(g *goroutine) bool { return g.awaiting }) <= countWaiters(seen)
	still := allShown && !slices.ContainsFunc(goroutines, (*goroutine).works)
	for call, g := range inForeignCalls {
		if a, deferred := describeDeferral(call, g); deferred {
			s.Add(rank, a, hang.Any, nil)
		}
	}
	for _, g := range goroutines {
		if g.panicked.Function != "" && (g.parked() || g.innerIsOurs) {
			s.Add(rank, g.panicActivity("panicking"), hang.Any, nil)
		}
	}
	others := slices.DeleteFunc(slices.Clone(goroutines), func(g *goroutine) bool { return g.inForeignCall })
	for _, o := range seen {
		waiter := locateWait(&o, others, inForeignCalls[o.Foreign])
		if waiter != nil {
			others = slices.DeleteFunc(others, func(g *goroutine) bool { return g == waiter })
		}
		o.Alone, o.Still = alone, still
		if !alone {
			// Another goroutine could cancel a receive that is a request, or get to the end of Run.
			o.Firm = o.Firm && (!o.IsOnRequest() || o.Kind != hang.Receive)
			o.Interruptible = o.Interruptible || o.EndsWithRun
		}
		s.Add(rank, o.Activity, o.Peer, o.Recent)
	}
	for _, g := range others {
		a := g.activity()
		// A goroutine that waits for another explains nothing, unless the rank does nothing else.
		if len(seen) == 0 || !g.awaiting && a.Kind == hang.Busy {
			s.Add(rank, a, hang.Any, nil)
		}
	}
}

// Alone tells whether the calling goroutine is the only one of the program's that can act.
func Alone() bool { return count(parseGoroutines(traceback.Goroutines()), (*goroutine).canAct) <= 1 }

func count(goroutines []*goroutine, wanted func(*goroutine) bool) (n int) {
	for _, g := range goroutines {
		if wanted(g) {
			n++
		}
	}
	return n
}

// countWaiters counts the goroutines that are seen to wait for requests.
func countWaiters(seen []core.Observation) int {
	waiters := map[int]bool{}
	for _, o := range seen {
		if o.Waiter != 0 {
			waiters[o.Waiter] = true
		}
	}
	return len(waiters)
}

// locateWait gives a wait its Go lines, and returns its goroutine, or nil. InForeignCall is that of a foreign call, if it is known.
func locateWait(o *core.Observation, goroutines []*goroutine, inForeignCall *goroutine) *goroutine {
	locate(&o.Activity, traceback.TrailOf(o.Stack))
	g := cmp.Or(bestMatch(goroutines, o), inForeignCall)
	if g != nil {
		g.locate(&o.Activity)
	}
	return g
}

// bestMatch finds the goroutine that is in a blocking call, or gives nil.
func bestMatch(goroutines []*goroutine, o *core.Observation) (best *goroutine) {
	if o.StackArguments == nil {
		return nil
	}
	bestScore := 0
	for _, g := range goroutines {
		if g.awaiting {
			continue
		}
		score := 0
		if strings.Contains(g.ours, "."+o.Op) {
			score++
		}
		for _, clue := range o.StackArguments {
			if slices.Contains(g.arguments, clue) {
				score += 2
			}
		}
		if score > bestScore {
			best, bestScore = g, score
		}
	}
	return best
}

// CallsInLibrary gives a line to each goroutine that a call of ours, or foreign code, has taken into C.
// It takes no lock, since one of them may be stuck there.
func CallsInLibrary() string {
	var lines strings.Builder
	for _, g := range parseGoroutines(traceback.Goroutines()) {
		ours := strings.Fields(g.ours)
		if g.inLibrary() {
			fmt.Fprintf(&lines, "    %s  %s  %s\n", strings.TrimSuffix(path.Base(ours[len(ours)-1]), "[...]"), g.frame.Function, g.frame.Place)
		} else if g.inForeignCode() {
			fmt.Fprintf(&lines, "    foreign code  %s  %s\n", g.frame.Function, g.frame.Place)
		}
	}
	return lines.String()
}
