// Package watchdog notices that a job has stopped making progress, gathers what
// every rank is doing, and reports it.
//
// Any rank can raise a suspicion. It climbs to the lowest rank that answers,
// which surveys the job and decides.
package watchdog

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

const (
	// stuckAfter is how long a rank must be quiet before its waits count towards a proof.
	stuckAfter    = time.Second
	proofInterval = 600 * time.Millisecond
	// backOff is how many times as long as the pause between two surveys a rank has waited, once that pause grows.
	backOff     = 8
	longestTick = peer.SlowBeat
	// suspension is a gap between two ticks that only a stopped process has.
	suspension = 3 * longestTick
)

// Config is what a watchdog needs. A limit of zero is off.
type Config struct {
	Size            int
	Report, Timeout time.Duration
	// Strict makes any deadlock a proof.
	Strict bool
	Log    *slog.Logger
	Events *event.Job
	// Auditor has comparisons that were left for later, which the watchdog takes up at each tick.
	Auditor *audit.Auditor
}

// limit returns the shortest time without progress that calls for anything.
func (c Config) limit() time.Duration {
	const never = 1 << 62
	return min(cmp.Or(c.Report, never), cmp.Or(c.Timeout, never), never)
}

// detail is how much a survey asks for.
type detail int

const (
	quietOnly detail = iota
	withWaits
	withStacks
)

var (
	survey         = peer.NewSurvey("survey", false, func(origin int, d detail) hang.Snapshot { return current.Load().answer(origin, d) }, hang.Merge)
	suspicions     = peer.NewNotice("suspicion", false, func(bool) { offer(current.Load().suspected) })
	reportRequests = peer.NewNotice("demand", false, func(bool) { offer(current.Load().demanded) })
)

// Watchdog is one job's watch for hangs. Even one that is never started can describe this rank.
type Watchdog struct {
	Config
	clock progressClock
	// Each of these holds at most one request to the reporter: to examine the whole job, to look for a cycle among some ranks, or to print the status.
	suspected, stalled, demanded chan struct{}
	// finishing says that the rank has reached Finalize, and ownerFinishes that foreign code has called MPI_Finalize.
	finishing, ownerFinishes atomic.Bool
}

// current is how the poller's surveys and notices reach the job's watchdog.
var current atomic.Pointer[Watchdog]

// New makes the job's watchdog. It must come before the poller starts, since other ranks may ask at once.
func New(config Config) *Watchdog {
	w := &Watchdog{Config: config, suspected: make(chan struct{}, 1), stalled: make(chan struct{}, 1), demanded: make(chan struct{}, 1)}
	current.Store(w)
	return w
}

// offer leaves a request, unless one is waiting already.
func offer(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func (w *Watchdog) answer(origin int, d detail) hang.Snapshot {
	w.clock.noteSurvey(origin)
	elapsed := w.clock.quiet()
	if d == quietOnly || d == withWaits && elapsed < stuckAfter {
		return hang.Snapshot{Quiet: elapsed}
	}
	var s hang.Snapshot
	cost := costOf(func() { s = w.describeRank(d == withStacks) })
	s.Cost, s.Quiet = cost, w.clock.quiet() // A call may have ended meanwhile.
	firmAfter := stuckAfter
	if d == withStacks {
		firmAfter += proofStands // The surveys may be far apart, so they cannot tell that a wait has lasted from one to the next.
	}
	for i := range s.Groups {
		s.Groups[i].Firm = s.Groups[i].Firm && s.Quiet >= firmAfter
	}
	return s
}

// Start watches the job until stop is called.
func (w *Watchdog) Start(poller *peer.Poller) (stop func()) {
	w.clock.quiet()
	call.ExpectProgressWithin(w.limit())
	reporter := &hangReporter{Config: w.Config}
	done := make(chan struct{})
	var running sync.WaitGroup
	own := suspicion{Watchdog: w, poller: poller}
	// The reporter can be long at a survey, and the clock must be read meanwhile.
	stopTicks := peer.Every(min(max(w.limit()/10, 10*time.Millisecond), longestTick), func() {
		w.Auditor.Review()
		own.tick()
		own.lookForStalls()
	})
	running.Go(func() {
		for {
			select {
			case <-w.suspected:
				reporter.examine()
			case <-w.stalled:
				reporter.examineStalls()
			case <-w.demanded:
				reporter.reportOnDemand()
			case <-done:
				return
			}
		}
	})
	return func() { close(done); stopTicks(); running.Wait() }
}

// Finish records that this rank has reached Finalize. ByOwner says that foreign code has called MPI_Finalize.
func (w *Watchdog) Finish(byOwner bool) {
	call.NoteProgress()
	w.ownerFinishes.Store(byOwner)
	w.finishing.Store(true)
}

// Status prints one line on this rank, and asks for a report on the whole job.
func (w *Watchdog) Status() {
	var doing []string
	for _, line := range hang.NewReport("", hang.Merge([]hang.Snapshot{w.describeRank(true)}), hang.Finding{}, nil).Lines {
		doing = append(doing, strings.TrimSpace(line.Doing+" "+line.Place))
	}
	text := "status: " + strings.Join(doing[:min(len(doing), 4)], "; ")
	recent := core.RecentCalls()
	if len(recent) > 0 {
		text += `; last on "world": ` + strings.Join(recent[max(len(recent)-3, 0):], "; ")
	}
	fmt.Fprint(os.Stderr, report.Format(text, nil))
	reportRequests.Tell(true)
}
