// Package recorder keeps a rank's last calls and its totals. They lie in memory that no file backs, from which the rank's
// writer copies them to the report folder, even after the rank's death. Whatever happens to that folder, the job goes on.
package recorder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// This compiles only while the writer copies a whole region.
var _ = [1]bool{launcher.RecordBytes - flight.RegionBytes: true}

// Config is what Open needs.
type Config struct {
	Dir, Job   string
	Rank, Size int
	// IsFirst says that the rank speaks for all where they cannot agree on one warning.
	IsFirst bool
	// Skew is rank 0's clock less this rank's.
	Skew time.Duration
	// Forgiven counts the deaths that the job has got over.
	Forgiven func() int
	// Flags returns them as they are now.
	Flags func() flight.Flags
}

// Recorder is safe for concurrent use.
type Recorder struct {
	Config
	stop    func()
	foreign foreignCalls
	ops     [256]opFacts

	// lock covers the rest. Nothing that can wait happens under it.
	lock   spinLock
	region *flight.Region
	clock  clock
	// calls counts those of the ring.
	calls       uint64
	account     timeAccount
	step, tasks counter
	texts       texts
	sites       sites
}

// warnings lets all ranks give one warning.
var warnings = peer.NewNotice("recorder", true, func(text string) { warnOnce.Do(func() { report.Warn(text) }) })

var warnOnce sync.Once

// WarnUnrecorded warns that a rank is not being recorded.
func WarnUnrecorded(dir string, cause error) {
	warnings.Tell(fmt.Sprintf("the flight recorder of rank %d, and maybe others, cannot use %q, and the job goes on without it: %v", whoami.Rank(), dir, cause))
}

// Open adds this rank to its host's file. If the folder is slow, that happens once it answers.
func Open(c Config) (*Recorder, error) {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return nil, err
	}
	r, stem := newRecorder(c, (*flight.Region)(launcher.Record())), filepath.Join(dir, flight.Stem(c.Job, report.Host()))
	err = launcher.OpenRecord(stem + flight.CallsSuffix)
	if err != nil && !errors.Is(err, launcher.ErrLate) {
		return nil, err
	}
	stopForeign, err := r.followForeign()
	if err != nil {
		return nil, err
	}
	launcher.ListEndIn(stem + flight.EndsSuffix)

	ctx, cancel := context.WithCancel(context.Background())
	r.stop = func() { cancel(); stopForeign() }
	go r.keepBeating(ctx)
	return r, nil
}

func newRecorder(c Config, region *flight.Region) *Recorder {
	r := &Recorder{Config: c, clock: newClock(), region: region}
	*region = flight.Region{} // An Init that has failed may have used it.
	region.Header = flight.Header{
		Magic: [len(flight.Magic)]byte([]byte(flight.Magic)), Version: flight.Version, Rank: int32(c.Rank), Size: int32(c.Size),
		PID: int32(os.Getpid()), Started: r.clock.started.UnixNano(), Skew: int64(c.Skew), Flags: c.Flags(), Launcher: int32(launcher.LocalPID()),
	}
	copy(region.Host[:], report.Host())
	r.texts.init(region)
	r.sites = sites{texts: &r.texts, rows: region.Totals.Rows[:], used: flight.OverflowRow + 1}
	r.account.init(&region.Totals.Totals, caller.Goroutine())
	r.describeOps()
	return r
}

// keepBeating gives the heartbeats, and warns once if the writer fails or stalls.
// It measures a stall in beats, since a job that was suspended must not take that for one.
func (r *Recorder) keepBeating(ctx context.Context) {
	var rounds uint32
	stuck, mayWarn := time.Duration(0), true
	peer.Repeat(ctx, flight.Heartbeat, flight.Heartbeat, func() bool {
		latest, failure := launcher.WriterState()
		stuck += flight.Heartbeat
		if latest != rounds {
			rounds, stuck = latest, 0
		}
		if failure == nil && stuck > deadline.Stall {
			failure = fmt.Errorf("nothing has been written there for %v; the record catches up if that changes", deadline.Stall)
		}
		if failure != nil && mayWarn {
			mayWarn = false
			go WarnUnrecorded(r.Dir, failure)
		}
		r.beat()
		return false
	})
}

// beat shows in the record that the rank is alive, and which calls it is in.
func (r *Recorder) beat() {
	forgiven, flags := r.Forgiven(), r.Flags()
	r.catchUp()
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.region.State != flight.Finished {
		r.clock.adjust()
		r.account.showOpenCalls(r.clock.now())
		r.region.Alive, r.region.Forgiven, r.region.Flags = r.account.Latest, uint32(forgiven), flags
	}
}

// Mark records how the rank ends. The first failure stands, unless it was one that many ranks see.
func (r *Recorder) Mark(state flight.State, cause exit.Cause, text string) {
	r.beat()
	r.lock.Lock()
	defer r.lock.Unlock()
	h := &r.region.Header
	if h.State == flight.Running || h.State == flight.Joining && state == flight.Failed {
		clear(h.Report[copy(h.Report[:], text):])
		h.Reason, h.Status, h.Ended, h.State = cause.Reason(), int32(cause.Status()), r.clock.now(), state
	}
}

// Close marks the rank as finished, and waits a short while for that to be in the file.
func (r *Recorder) Close() {
	r.Mark(flight.Finished, 0, "")
	r.stop()
	_ = launcher.CloseRecord() // The writer's state has its failure.
	_, failure := launcher.WriterState()
	if failure != nil && r.IsFirst {
		WarnUnrecorded(r.Dir, failure)
	}
}
