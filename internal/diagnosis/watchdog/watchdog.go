// Package watchdog notices that a job has stopped making progress, gathers what
// every rank is doing, and reports it.
//
// Any rank can raise a suspicion. It climbs to the lowest rank that answers,
// which surveys the job and decides.
package watchdog

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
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

// Config is what Start needs. A limit of zero is off.
type Config struct {
	Size            int
	Report, Timeout time.Duration
	// Strict makes any deadlock a proof.
	Strict bool
	Log    *slog.Logger
}

// limit returns the shortest time without progress that calls for anything.
func (c Config) limit() time.Duration {
	limits := slices.DeleteFunc([]time.Duration{c.Report, c.Timeout, 1 << 62}, func(d time.Duration) bool { return d == 0 })
	return slices.Min(limits)
}

// detail is how much a survey asks for.
type detail int

const (
	quietOnly detail = iota
	withWaits
	withStacks
)

var (
	survey         = peer.NewSurvey("survey", false, answer, hang.Merge)
	suspicions     = peer.NewNotice("suspicion", false, func(bool) { offer(suspected) })
	reportRequests = peer.NewNotice("demand", false, func(bool) { offer(demanded) })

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

func answer(origin int, d detail) hang.Snapshot {
	clock.Lock()
	clock.asked, clock.asker = time.Now(), origin
	clock.Unlock()
	if elapsed := quiet(); d == quietOnly || d == withWaits && elapsed < stuckAfter {
		return hang.Snapshot{Quiet: elapsed}
	}
	var s hang.Snapshot
	cost := costOf(func() { s = describeRank(d == withStacks) })
	s.Cost, s.Quiet = cost, quiet() // A call may have ended meanwhile.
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
func Start(config Config) (stop func()) {
	quiet()
	call.ExpectProgressWithin(config.limit())
	j := &hangReporter{Config: config}
	done := make(chan struct{})
	var running sync.WaitGroup
	own := suspicion{Config: config}
	stalls := stallWatch{limit: config.Report}
	// The reporter can be long at a survey, and the clock must be read meanwhile.
	stopTicks := peer.Every(min(max(config.limit()/10, 10*time.Millisecond), longestTick), func() {
		audit.Review()
		own.tick()
		stalls.tick()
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
	return func() { close(done); stopTicks(); running.Wait() }
}

// Finish records that this rank has reached Finalize. ByOwner says that foreign code has called MPI_Finalize.
func Finish(byOwner bool) {
	call.NoteProgress()
	ownerFinishes.Store(byOwner)
	finishing.Store(true)
}

// suspicion is what a rank knows of its own reasons for a survey.
type suspicion struct {
	Config
	told time.Time
	// waits and closes say what the rank did at the last look.
	waits, closes bool
	lookRest      rest
}

func (c *suspicion) look() {
	waits := core.Observe()
	c.waits, c.closes = len(waits) > 0, slices.ContainsFunc(waits, func(o core.Observation) bool { return o.Closing })
}

// tick asks for a survey if this rank has reason to, and nobody has just made one.
func (c *suspicion) tick() {
	elapsed := quiet()
	if elapsed < stuckAfter {
		c.waits, c.closes = false, false
	} else if c.lookRest.isOver() {
		// The waits of a quiet rank seldom change, and even a cheap look wakes Go's monitor thread.
		const leastCost = 2 * time.Millisecond
		c.lookRest.take(max(costOf(c.look), leastCost))
	}
	if c.waits || elapsed >= c.limit() {
		peer.PollNow() // A long poll_interval must not delay the result.
	}
	cadence := min(max(c.limit()/4, 250*time.Millisecond), 5*time.Second)
	switch {
	case elapsed >= stuckAfter && (finishing.Load() || c.closes || c.Strict && c.waits):
		cadence = min(cadence, max(proofInterval, elapsed/backOff))
	case elapsed < c.limit():
		return
	}
	clock.Lock()
	since, asker := time.Since(clock.asked), clock.asker
	clock.Unlock()
	// Where the last reporter has the same reason, its own timer comes first.
	if asker != whoami.Rank() && !finishing.Load() {
		cadence += 2 * longestTick
	}
	if since >= cadence && time.Since(c.told) >= cadence {
		c.told = time.Now()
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
	reportRequests.Tell(true)
}
