package mpitest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/hang"
	"github.com/mpiguard/mpiguard/internal/inject"
	"github.com/mpiguard/mpiguard/internal/report"
	"github.com/mpiguard/mpiguard/mpi"
)

// targetVariable names the rank and the site that fail, as in `1 Send at sum.go:12 in sum.Add`.
const targetVariable = "MPITEST_TARGET"

const (
	sitesFile = "sites"
	sweepName = "mpitest.Sweep"
	// leastPatience is added to twice the undisturbed run's time, to give the limit for a hang.
	leastPatience = 2 * time.Second
)

// Sweep tests the error paths of fn. It runs fn as mpi.Run would, under the handler Return.
// Then, for each Go line that has communicated and each rank that came to it, it starts a job in
// which the first call there fails. The test fails with the lines whose failure no rank's fn has
// returned, or that have left the job hanging. Local; the ranks call MPI_Init_thread and MPI_Finalize.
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
	patience := fmt.Sprint("MPIGUARD_HANG_TIMEOUT=", leastPatience+2*time.Since(began))
	sites, visitors := first.sites()
	for _, site := range sites {
		outcomes := map[outcome][]int{}
		for _, rank := range visitors[site] {
			o := Config{}.launch(t, ranks, call, patience, fmt.Sprint(targetVariable, "=", rank, " ", site)).outcome(rank)
			outcomes[o] = append(outcomes[o], rank)
		}
		for _, o := range []outcome{swallowed, hanging, crashed, unreached} {
			say := t.Errorf
			if o == unreached { // The line's calls may depend on timing.
				say = t.Logf
			}
			if outcomes[o] != nil {
				say("mpitest: %s: a failure on %v %s", site, hang.RanksOf(outcomes[o]...), o)
			}
		}
	}
}

// sites lists those of an undisturbed job, and the ranks that came to each.
func (j job) sites() (sites []string, visitors map[string][]int) {
	visitors = map[string][]int{}
	for rank := range j.ranks {
		text, _ := j.read(rank, sitesFile)
		for _, site := range strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' }) {
			if visitors[site] = append(visitors[site], rank); len(visitors[site]) == 1 {
				sites = append(sites, site)
			}
		}
	}
	return sites, visitors
}

// outcome is what a failure has led to.
type outcome string

const (
	reported  outcome = "was reported"
	swallowed outcome = "was swallowed"
	hanging   outcome = "left the job hanging"
	crashed   outcome = "led to a panic or a crash"
	unreached outcome = "was not tried, since the call did not come again"
)

func (j job) outcome(rank int) outcome {
	log, _ := j.read(rank, logFile)
	var ended *exec.ExitError
	errors.As(j.err, &ended)
	_, struck := j.read(rank, struckFile)
	switch {
	case !struck:
		return unreached
	case j.ranksWith(failedFile) != nil:
		return reported
	case ended == nil:
		return swallowed
	case ended.ExitCode() == exit.Hang.Status():
		return hanging
	case bytes.Contains(log, []byte(sweepName)) && !bytes.Contains(log, []byte("runtime error")):
		return reported // The function has ended the job with the error in hand.
	case ended.ExitCode() == exit.Error.Status():
		return swallowed // What has ended the job was one of our checks, later on.
	}
	return crashed
}

// sweepRank never returns.
func sweepRank(t *testing.T, fn func(context.Context, *comm.Comm) error) {
	target, hasTarget := os.LookupEnv(targetVariable)
	var seen sync.Map
	inject.Extra = func(op *call.Op) *inject.Fault {
		frame := report.Caller(report.Stack())
		site := fmt.Sprintf("%s at %s in %s", op.Name, frame.Place, frame.Function)
		switch _, again := seen.LoadOrStore(site, true); {
		case again || frame.Place == "":
		case !hasTarget:
			record(sitesFile, site)
		case target == fmt.Sprint(report.Rank(), " ", site):
			record(struckFile)
			return &inject.Fault{Text: sweepName, Class: errhandler.ErrOther}
		}
		return nil
	}
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		err := errhandler.Try(func() error { return fn(ctx, world) })
		if err != nil {
			record(failedFile)
		}
		return err
	}, mpi.WithErrhandler(errhandler.Return))
	record(passedFile)
	t.SkipNow()
}
