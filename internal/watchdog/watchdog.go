// Package watchdog notices that a job has stopped making progress, gathers what
// every rank is doing, and reports it.
//
// Any rank can raise a suspicion. It climbs to the lowest rank that answers,
// which surveys the job and judges.
package watchdog

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/hang"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/report"
)

const (
	// stuckAfter is how long a rank must be quiet before its waits count towards a proof.
	stuckAfter   = time.Second
	proofCadence = 600 * time.Millisecond
	longestTick  = 200 * time.Millisecond
	// suspension is a gap between two ticks that only a stopped process has.
	suspension = 3 * longestTick
)

// Config is what Start needs. A limit of zero is off.
type Config struct {
	Size            int
	Report, Timeout time.Duration
	// Strict makes any deadlock a proof.
	Strict bool
}

// limit returns the shortest time without progress that calls for anything.
func (c Config) limit() time.Duration {
	limits := slices.DeleteFunc([]time.Duration{c.Report, c.Timeout, 1 << 62}, func(d time.Duration) bool { return d == 0 })
	return slices.Min(limits)
}

type question struct{ Stacks bool }

var (
	survey     = peer.NewSurvey("survey", false, answer, hang.Merge)
	suspicions = peer.NewNotice("suspicion", false, func(bool) { offer(suspected) })
	demands    = peer.NewNotice("demand", false, func(bool) { offer(demanded) })

	suspected, demanded      = make(chan struct{}, 1), make(chan struct{}, 1)
	finishing, ownerFinishes atomic.Bool
)

func offer(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

var clock struct {
	sync.Mutex
	progressed, read, resumed time.Time
	// asked is the time of the last survey, and asker its origin.
	asked time.Time
	asker int
}

// quiet returns the time since this rank made progress, less any for which it was suspended.
func quiet() time.Duration {
	clock.Lock()
	defer clock.Unlock()
	now := time.Now()
	if now.Sub(clock.read) > suspension {
		clock.resumed = now
	}
	if call.Progressed() || clock.progressed.IsZero() {
		clock.progressed = now
	} else if gap := now.Sub(clock.read); gap > suspension {
		clock.progressed = clock.progressed.Add(gap)
	}
	clock.read = now
	return now.Sub(clock.progressed)
}

// awake returns the time since this rank was last suspended.
func awake() time.Duration {
	clock.Lock()
	defer clock.Unlock()
	return time.Since(clock.resumed)
}

func answer(origin int, q question) hang.Snapshot {
	clock.Lock()
	clock.asked, clock.asker = time.Now(), origin
	clock.Unlock()
	if elapsed := quiet(); !q.Stacks && elapsed < stuckAfter {
		return hang.Snapshot{Quiet: elapsed}
	}
	s := describeRank(q.Stacks)
	s.Quiet = quiet() // A call may have ended meanwhile.
	for i := range s.Groups {
		s.Groups[i].Firm = s.Groups[i].Firm && s.Quiet >= stuckAfter
	}
	return s
}

// Start watches the job until stop is called.
func Start(config Config) (stop func()) {
	quiet()
	call.ExpectProgressWithin(config.limit())
	j := &judge{Config: config}
	done := make(chan struct{})
	var running sync.WaitGroup
	var told time.Time
	stalls := stallWatch{limit: config.Report}
	// The judge can be long at a survey, and the clock must be read meanwhile.
	running.Go(func() {
		ticker := time.NewTicker(min(max(config.limit()/10, 10*time.Millisecond), longestTick))
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				audit.Review()
				config.suspect(&told)
				stalls.tick()
			case <-done:
				return
			}
		}
	})
	running.Go(func() {
		for {
			select {
			case <-suspected:
				j.examine()
			case <-stalled:
				j.examineStalls()
			case <-demanded:
				j.reportOnDemand()
			case <-done:
				return
			}
		}
	})
	return func() { close(done); running.Wait() }
}

// Finish records that this rank has reached Finalize. ByOwner says that foreign code has called MPI_Finalize.
func Finish(byOwner bool) {
	call.NoteProgress()
	ownerFinishes.Store(byOwner)
	finishing.Store(true)
}

// suspect asks for a survey if this rank has reason to, and nobody has just made one.
func (c Config) suspect(told *time.Time) {
	elapsed := quiet()
	var waits []core.Observation
	if elapsed >= stuckAfter {
		waits = core.Observe()
	}
	if len(waits) > 0 || elapsed >= c.limit() {
		peer.Nudge() // A long poll_interval must not delay the verdict.
	}
	cadence := min(max(c.limit()/4, 250*time.Millisecond), 5*time.Second)
	switch closing := func(o core.Observation) bool { return o.Closing }; {
	case elapsed >= stuckAfter && (finishing.Load() || slices.ContainsFunc(waits, closing) || c.Strict && len(waits) > 0):
		cadence = min(cadence, proofCadence)
	case elapsed < c.limit():
		return
	}
	clock.Lock()
	since, asker := time.Since(clock.asked), clock.asker
	clock.Unlock()
	// Where the last judge has the same reason, its own timer comes first.
	if asker != report.Rank() && !finishing.Load() {
		cadence += 2 * longestTick
	}
	if since >= cadence && time.Since(*told) >= cadence {
		*told = time.Now()
		suspicions.Tell(true)
	}
}

// Status prints one line on this rank, and asks for a report on the whole job.
func Status() {
	var doing []string
	for _, line := range hang.NewReport("", hang.Merge([]hang.Snapshot{describeRank(true)}), hang.Finding{}, nil).Lines {
		doing = append(doing, strings.TrimSpace(line.Doing+" "+line.Place))
	}
	text := "status: " + strings.Join(doing[:min(len(doing), 4)], "; ")
	if recent := core.RecentCalls(); len(recent) > 0 {
		text += `; last on "world": ` + strings.Join(recent[max(len(recent)-3, 0):], "; ")
	}
	fmt.Fprint(os.Stderr, report.Format(text, nil))
	demands.Tell(true)
}
