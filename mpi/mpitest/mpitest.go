// Package mpitest runs tests on several MPI ranks under plain go test:
//
//	func TestBarrier(t *testing.T) {
//		mpitest.Run(t, 4, func(t *testing.T, world *comm.Comm) {
//			if err := world.Barrier(); err != nil {
//				t.Fatal(err)
//			}
//		})
//	}
//
// It finds the launcher of the linked library, or takes it from the variable
// MPITEST_LAUNCHER. A job has two minutes, or what MPITEST_TIMEOUT says.
package mpitest

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Run runs fn on so many ranks, between mpi.Init and mpi.Finalize, and shows
// each rank's output under its number. A failure on one rank ends the job.
//
// The ranks are new processes of the test binary. Each runs the test again from
// its start up to this call, so use t.Setenv before it for settings, and
// [TempDir] for files that the ranks share. The code after it runs only in the
// test's own process. Local; the ranks call MPI_Init_thread and MPI_Finalize.
func Run(t *testing.T, ranks int, fn func(t *testing.T, world *comm.Comm)) {
	t.Helper()
	Config{}.Run(t, ranks, fn)
}

// Config is the options of [Run].
type Config struct {
	// ULFM starts the job with fault tolerance, and skips the test where the library has none.
	// The ranks that Inject kills must then die, and their deaths are forgiven.
	ULFM bool
	// Inject is the setting inject, such as "rank=1 call=Allreduce nth=3 do=kill".
	// The test fails if one of its faults has fired on no rank.
	Inject string
	// Timeout is the job's deadline, in place of MPITEST_TIMEOUT.
	Timeout time.Duration
}

// Run is [Run] with the options. Local; the ranks call MPI_Init_thread and MPI_Finalize.
func (c Config) Run(t *testing.T, ranks int, fn func(t *testing.T, world *comm.Comm)) {
	t.Helper()
	faults, err := inject.Parse(c.Inject)
	if err != nil {
		t.Fatalf("mpitest: Inject: %v", err)
	}
	call, isRank, isChosen := nextCall(t)
	if isChosen {
		c.runRank(t, faults, fn)
	}
	if isRank {
		return
	}
	if c.ULFM && !native.HasULFM {
		t.Skip("mpitest: this library lacks ULFM")
	}
	j := c.launch(t, ranks, call)
	j.showRanks(t)
	failed, skipped, passed, dead := j.ranksWith(failedFile), j.ranksWith(skippedFile), j.ranksWith(passedFile), j.ranksWith(fatalFaultFile)
	dead = slices.DeleteFunc(dead, func(rank int) bool { return !c.ULFM || slices.Contains(passed, rank) || slices.Contains(skipped, rank) })
	switch {
	case failed != nil:
		for _, rank := range failed {
			t.Errorf("mpitest: rank %d failed", rank)
		}
	case j.err != nil:
		show(t, "launcher", j.output)
		t.Errorf("mpitest: the job failed: %v", j.err)
	case len(skipped) == ranks:
		t.Skip("mpitest: every rank skipped the test")
	case len(skipped)+len(passed)+len(dead) < ranks:
		show(t, "launcher", j.output)
		t.Errorf("mpitest: only the ranks %v got through this call of Run", passed)
	}
	if !t.Failed() {
		j.requireFired(t, faults)
	}
}

// requireFired fails a test that has passed without meeting one of its faults.
func (j job) requireFired(t *testing.T, faults []*inject.Fault) {
	t.Helper()
	var fired []string
	for rank := range j.ranks {
		fired = append(fired, j.lines(rank, firedFile)...)
	}
	for _, f := range faults {
		switch {
		case slices.Contains(fired, f.Text):
		case f.Do == inject.Kill:
			t.Errorf("mpitest: no rank has died of %q", f.Text)
		default:
			t.Errorf("mpitest: no rank has met the fault %q", f.Text)
		}
	}
}

var callCounts = struct {
	sync.Mutex
	made map[*testing.T]int
}{made: map[*testing.T]int{}}

// nextCall names this call of Run or Sweep. It also tells whether this process is a rank, and whether it was started for this very call.
func nextCall(t *testing.T) (call string, isRank, isChosen bool) {
	callCounts.Lock()
	defer callCounts.Unlock()
	callCounts.made[t]++
	call = fmt.Sprintf("%d %q", callCounts.made[t], t.Name())
	wanted, isRank := os.LookupEnv(callVariable)
	return call, isRank, wanted == call
}
