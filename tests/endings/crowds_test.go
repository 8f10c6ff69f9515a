package endings

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// crowd is a few ranks more than report their failures, or spread their events, by themselves.
const crowd = 10

var failsInACrowd = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.Barrier())
	switch how := harness.Arg(0); {
	case how == "alike":
		return errors.New("no input")
	case how == "differently":
		return fmt.Errorf("no input number %d", world.Rank())
	case how == "notify":
		harness.Must(mpi.Notify(errors.New("no input")))
	case world.Rank() == crowd-1:
		mpi.Abort(7, errors.New("no input"))
	}
	time.Sleep(time.Hour)
	return nil
})

func TestACrowdGivesFewReports(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		how          string
		status, most int
	}{{"alike", 1, 1}, {"differently", 1, 8}, {"notify", 1, 1}, {"alone", 7, 1}} {
		t.Run(c.how, func(t *testing.T) {
			folder := harness.ReportFolder(t)
			ended := harness.Launch(t, crowd, failsInACrowd.With(c.how), "MPIGUARD_REPORT_DIR="+folder).Exits(c.status).Says(`mpiguard: rank \d+ .*no input`)
			// A rank that is starved for a second is passed by, and then the next reports too.
			reporters := strings.Count(ended.Text, "is aborting the job")
			assert.LessOrEqual(t, reporters, 3)
			assert.LessOrEqual(t, strings.Count(ended.Text, "no input"), c.most*reporters)
			assert.LessOrEqual(t, len(harness.Get(filepath.Glob(folder+"/abort-*"))), 3)
		})
	}
}

// failsBeforeACrowd takes a path. The last rank makes that file once it is aborting, and only then do the others fail.
var failsBeforeACrowd = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.Barrier())
	if world.Rank() == crowd-1 {
		harness.Must(world.SetErrhandler(errhandler.Return))
		go mpi.Abort(7, errors.New("the cause"))
		for comm.Send(world, []int{1}, comm.ProcNull, 0) == nil {
			time.Sleep(time.Millisecond)
		}
		harness.Must(os.WriteFile(harness.Arg(0), nil, 0o666))
		time.Sleep(time.Hour)
	}
	for {
		if _, err := os.Stat(harness.Arg(0)); err == nil {
			return fmt.Errorf("effect number %d", world.Rank())
		}
		time.Sleep(time.Millisecond)
	}
})

// Marks: logic.
func TestTheEarliestFailureOfACrowdGivesTheStatus(t *testing.T) {
	t.Parallel()
	harness.Launch(t, crowd, failsBeforeACrowd.With(t.TempDir()+"/failed")).Exits(7).Times(1, "the cause")
}

var exitsAfterFailedCleanup = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.Barrier())
	if world.Rank() == crowd-1 {
		_ = world.Free() // It fails, and the abort waits for the function to return.
		os.Exit(0)
	}
	time.Sleep(time.Hour)
	return nil
})

func TestAnExitDoesNotLoseAReportThatWasHeldBack(t *testing.T) {
	t.Parallel()
	harness.Launch(t, crowd, exitsAfterFailedCleanup).Fails().Says(`mpiguard: rank 9 .*Free on "world"`)
}

var notifiesInACrowd = harness.Define(func() {
	const each = 3
	var heard [crowd]atomic.Int32
	mpi.OnEvent(func(e mpi.Event) mpi.Action {
		if want := fmt.Sprint("number ", heard[e.Source].Add(1)); !strings.HasSuffix(e.Err.Error(), want) {
			panic(e.Err.Error() + " is not " + want)
		}
		return mpi.Handled
	})
	mpi.Run(func(context.Context, *comm.Comm) error {
		for i := 1; i <= each; i++ {
			harness.Must(mpi.Notify(fmt.Errorf("number %d", i)))
			time.Sleep(time.Millisecond)
		}
		return nil
	})
	for source := range heard {
		if n := heard[source].Load(); n != each {
			panic(fmt.Sprint(n, " events from rank ", source))
		}
	}
})

// Marks: long, logic.
func TestEventsOfACrowdArriveOnceAndInOrder(t *testing.T) {
	t.Parallel()
	harness.Launch(t, crowd, notifiesInACrowd).Succeeds()
}

var sleepsAfterABarrier = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.Barrier())
	harness.Ready(world)
	time.Sleep(time.Hour)
	return nil
})

// Marks: long, logic.
func TestStoppedFirstRanksAreTriedTogether(t *testing.T) {
	t.Parallel()
	j := harness.Start(t, crowd, sleepsAfterABarrier, "MPIGUARD_DEBUG=on")
	for rank := range crowd {
		j.PID(rank)
	}
	for rank := range crowd - 1 {
		j.Signal(rank, syscall.SIGSTOP)
	}
	j.Signal(crowd-1, syscall.SIGUSR1)
	j.Await(`ranks 0-8 +did not answer`)
	assert.Len(t, regexp.MustCompile(`notice goes around`).FindAllString(j.Text(), -1), 2, "the waits for a silent rank")
}

// Rank 0 is in Finalize, while rank 1 has a lot for a survey to look at.
var isCostlyToSurvey = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return nil
	}
	requests := make([]*comm.Request, 10_000)
	for i := range requests {
		requests[i] = harness.Get(comm.Irecv(world, make([]byte, 1), 1, i))
	}
	time.Sleep(6 * time.Second)
	for i := range requests {
		harness.Must(comm.Send(world, []byte{1}, 1, i))
	}
	return comm.WaitAll(ctx, requests...)
})

// Marks: long, logic.
func TestCostlySurveysAreRare(t *testing.T) {
	t.Parallel()
	began := time.Now()
	ended := harness.Launch(t, 2, isCostlyToSurvey, "MPIGUARD_DEBUG=on").Exits(0)
	// Each survey but the last has been made up for.
	var spent, last time.Duration
	for _, match := range regexp.MustCompile(`watchdog surveys the waits.* cost=(\S+)`).FindAllStringSubmatch(ended.Text, -1) {
		spent, last = spent+last, harness.Get(time.ParseDuration(match[1]))
	}
	assert.Less(t, spent, time.Since(began)/100)
}

var startsLate = harness.Define(func() {
	for _, err := os.Stat(harness.Arg(0)); err != nil; _, err = os.Stat(harness.Arg(0)) {
		time.Sleep(50 * time.Millisecond)
	}
	mpi.Run(func(context.Context, *comm.Comm) error { return nil })
})

// Marks: long, logic.
func TestASlowInitGivesOneLine(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	j := harness.Start(t, 3, startsLate.With(folder, ":", "-n", "1").With(startsLate.With(folder+"/go")...))
	j.Await("Init is still waiting for the other ranks, which may just be slow")
	time.Sleep(time.Second)
	harness.Write(t, folder+"/go", "")
	j.Wait().Exits(0).Times(1, "mpiguard:")
}

// With more ranks than a spare listens to, some tell it through others.
var hasSparesInACrowd = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	for _, culprit := range []int{-1, 0, 33} {
		err := ulfm.Config{Spares: 1}.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
			return map[int]error{culprit: harness.ErrDiverged}[c.Rank()]
		})
		if (err != nil) != (culprit >= 0) {
			return fmt.Errorf("with the culprit %d: %w", culprit, err)
		}
	}
	return nil
})

// Marks: long, logic.
func TestSparesOfACrowd(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 35, hasSparesInACrowd).Exits(0)
}
