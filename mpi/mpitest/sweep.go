package mpitest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
	"github.com/mpiguard/mpiguard/mpi"
)

// targetVariable has the rank that fails, a space, and the key of the site.
const targetVariable = "MPITEST_TARGET"

// The further files of a rank in a sweep.
const (
	sitesFile = "sites"
	// returnedFile says that the function has returned the injected error, and otherErrorFile has any other one.
	returnedFile   = "returned"
	otherErrorFile = "other"
)

const (
	sweepName = "mpitest.Sweep"
	// leastHangTimeout is added to twice the undisturbed run's time, to give the limit for a hang.
	leastHangTimeout = 2 * time.Second
)

// Sweep tests the error paths of fn. It runs fn as mpi.Run would, under the handler Return.
// A site is a call that has communicated, with the whole stack that led to it. For each site
// and each rank that came to it, Sweep then starts a job in which the first call there fails.
// Some rank's fn must return that error, wrapped or not, or end the job with it. The test fails
// with the sites where none did, and with those that the job did not come to again, so every
// run of fn must start from the same files. Local; the ranks call MPI_Init_thread and MPI_Finalize.
func Sweep(t *testing.T, ranks int, fn func(context.Context, *comm.Comm) error) {
	t.Helper()
	call, isRank, isChosen := nextCall(t)
	if isChosen {
		sweepRank(t, fn)
	}
	if isRank {
		return
	}
	began := time.Now()
	first := Config{}.launch(t, ranks, call)
	if first.err != nil || len(first.ranksWith(passedFile)) < ranks {
		first.showRanks(t)
		show(t, "launcher", first.output)
		t.Fatalf("mpitest: the function fails without any fault: %v", first.err)
	}
	hangTimeout := fmt.Sprint("MPIGUARD_HANG_TIMEOUT=", leastHangTimeout+2*time.Since(began))
	sites, ranksAt := first.sites()
	for _, s := range sites {
		var outcomes []outcome
		failingRanks := map[outcome][]int{}
		for _, rank := range ranksAt[s] {
			o := Config{}.launch(t, ranks, call, hangTimeout, targetVariable+"="+s.target(rank)).outcome(rank)
			if o != reported && failingRanks[o] == nil {
				outcomes = append(outcomes, o)
			}
			failingRanks[o] = append(failingRanks[o], rank)
		}
		for _, o := range outcomes {
			t.Errorf("mpitest: %s: a failure on %v %s", s.text, hang.RanksOf(failingRanks[o]...), o)
		}
	}
}

// sites lists the sites of a job that had no fault, and the ranks that came to each.
func (j job) sites() (sites []site, ranksAt map[site][]int) {
	ranksAt = map[site][]int{}
	for rank := range j.ranks {
		for _, line := range j.lines(rank, sitesFile) {
			s := parseSite(line)
			if ranksAt[s] == nil {
				sites = append(sites, s)
			}
			ranksAt[s] = append(ranksAt[s], rank)
		}
	}
	return sites, ranksAt
}

// sweepRank runs fn on a rank of a sweep, and never returns. Without a target it lists the sites, and with one it makes that call fail.
func sweepRank(t *testing.T, fn func(context.Context, *comm.Comm) error) {
	target, hasTarget := os.LookupEnv(targetVariable)
	var seen sync.Map
	inject.ExtraFault = func(op *call.Op) *inject.Fault {
		s, isUsers := siteOf(op)
		_, again := seen.LoadOrStore(s.key, true)
		switch {
		case again || !isUsers:
		case !hasTarget:
			appendReport(sitesFile, s.encode())
		case target == s.target(whoami.Rank()):
			appendReport(fatalFaultFile)
			return &inject.Fault{Text: sweepName, Class: errhandler.ErrOther}
		}
		return nil
	}
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		err := errhandler.Try(func() error { return fn(ctx, world) })
		if hasTarget {
			fmt.Println("mpitest: the function has returned") // An error that it has only printed is then not the log's last line.
		}
		switch {
		case err == nil || !hasTarget:
			return err
		case isInjected(err):
			appendReport(returnedFile)
			return err
		}
		// Returning this one would end the job, perhaps just before another rank returns the injected one.
		appendReport(otherErrorFile, fmt.Sprintf("%q", err))
		return nil
	}, mpi.WithErrhandler(errhandler.Return))
	appendReport(passedFile)
	t.SkipNow()
}
