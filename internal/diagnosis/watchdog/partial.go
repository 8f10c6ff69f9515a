package watchdog

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// Some ranks can deadlock while others go on, or while their own other goroutines do. Such
// a cycle is made of waits that have each lasted for hang_report. It is reported once, and aborts nothing.

type stallQuestion struct {
	Stacks bool
	Limit  time.Duration
}

var (
	stallSurvey = peer.NewSurvey("stalls", false, func(_ int, q stallQuestion) hang.Snapshot { return current.Load().answerOnStalls(q) }, hang.Merge)
	stallNotice = peer.NewNotice("stall", false, func(bool) { offer(current.Load().stalled) })
)

func stalledWaits(limit time.Duration) []core.Observation {
	return slices.DeleteFunc(core.Observe(), func(o core.Observation) bool { return o.Age < limit })
}

// lookForStalls looks at the waits four times within hang_report, which is also what gives them their age.
func (s *suspicion) lookForStalls() {
	if s.Report == 0 || time.Since(s.stallsLooked) < s.Report/4 {
		return
	}
	s.stallsLooked = time.Now()
	// A rank that has only just been resumed has not been waiting.
	if len(stalledWaits(s.Report)) > 0 && s.clock.awake() >= s.Report {
		stallNotice.Tell(true)
	}
}

func (w *Watchdog) answerOnStalls(q stallQuestion) (s hang.Snapshot) {
	cost := costOf(func() { s = w.describeStalls(q); boundAndLocate(&s) })
	s.Cost = cost
	return s
}

// describeStalls leaves out the waits that may be a listener's, or that the rank may yet end by itself.
func (w *Watchdog) describeStalls(q stallQuestion) hang.Snapshot {
	s, rank, waits := hang.Snapshot{Quiet: w.clock.quiet()}, whoami.Rank(), stalledWaits(q.Limit)
	for _, position := range core.Positions() {
		s.AddPosition(rank, position)
	}
	if len(waits) == 0 {
		return s
	}
	for _, o := range core.InFlight() {
		s.Add(rank, o.Activity, o.Peer, nil)
	}
	var goroutines []*goroutine
	if q.Stacks {
		goroutines = parseGoroutines(traceback.Goroutines())
	}
	inForeignCalls := matchForeignCalls(waits, goroutines)
	idle := s.Quiet >= q.Limit && !slices.ContainsFunc(goroutines, (*goroutine).works)
	for _, o := range waits {
		waiter := locateWait(&o, goroutines, inForeignCalls[o.Foreign])
		inMain := slices.ContainsFunc(goroutines, func(g *goroutine) bool { return g.first && g.awaiting && g.frame.Place == o.Place })
		if waiter != nil {
			inMain = waiter.first
		}
		if q.Stacks {
			o.Note = o.Mismatch()
		}
		// Beside goroutines that work, only main's wait counts, and only after a longer time.
		if !q.Stacks || idle || inMain && o.Age >= slowFactor*q.Limit {
			s.Add(rank, o.Activity, o.Peer, o.Recent)
		}
	}
	return s
}

func (r *hangReporter) examineStalls() {
	if time.Since(r.stallsSurveyed) < r.Report/2 || !r.stallsRest.isOver() {
		return
	}
	r.stallsSurveyed = time.Now()
	var result surveyResult
	for _, stacks := range []bool{false, true} {
		s, _ := stallSurvey.Ask(stallQuestion{stacks, r.Report})
		result.Snapshot = s
		r.stallsRest.take(s.Cost + costOf(func() { result.Cycle = hang.Analyze(s, r.Size).Cycle }))
		if result.Cycle == nil && !stacks {
			r.stalledCycle = nil
		}
		// Once all ranks are quiet, the report on the whole job is due.
		if result.Cycle == nil || result.Quiet >= r.Report/2 || slices.Equal(result.Cycle, r.stalledCycle) {
			return
		}
	}
	r.stalledCycle = result.Cycle
	fmt.Fprint(os.Stderr, r.report(result, fmt.Sprintf("some ranks have waited for each other for %v or more, while the job goes on", r.Report)))
}
