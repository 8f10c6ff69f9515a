package tests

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
	"github.com/mpiguard/mpiguard/mpi"
)

// crowd is a few ranks more than report their failures, or spread their events, by themselves.
const crowd = 10

var failsInACrowd = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(world.Barrier())
	switch how := arg(0); {
	case how == "alike":
		return errors.New("no input")
	case how == "differently":
		return fmt.Errorf("no input number %d", world.Rank())
	case how == "notify":
		must(mpi.Notify(errors.New("no input")))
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
			folder := t.TempDir()
			ended := launch(t, crowd, failsInACrowd.with(c.how), "MPIGUARD_REPORT_DIR="+folder).exits(c.status).says(`mpiguard: rank \d+ .*no input`)
			// A rank that is starved for a second is passed by, and then the next reports too.
			reporters := strings.Count(ended.text, "is aborting the job")
			assert.LessOrEqual(t, reporters, 3)
			assert.LessOrEqual(t, strings.Count(ended.text, "no input"), c.most*reporters)
			assert.LessOrEqual(t, len(get(filepath.Glob(folder+"/abort-*"))), 3)
		})
	}
}

var exitsAfterFailedCleanup = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(world.Barrier())
	if world.Rank() == crowd-1 {
		_ = world.Free() // It fails, and the abort waits for the function to return.
		os.Exit(0)
	}
	time.Sleep(time.Hour)
	return nil
})

func TestAnExitDoesNotLoseAReportThatWasHeldBack(t *testing.T) {
	t.Parallel()
	launch(t, crowd, exitsAfterFailedCleanup).fails().says(`mpiguard: rank 9 .*Free on "world"`)
}

var notifiesInACrowd = define(func() {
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
			must(mpi.Notify(fmt.Errorf("number %d", i)))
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

func TestEventsOfACrowdArriveOnceAndInOrder(t *testing.T) {
	t.Parallel()
	launch(t, crowd, notifiesInACrowd).succeeds()
}

var sleepsAfterABarrier = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(world.Barrier())
	ready(world)
	time.Sleep(time.Hour)
	return nil
})

func TestStoppedFirstRanksAreTriedTogether(t *testing.T) {
	t.Parallel()
	j := start(t, crowd, sleepsAfterABarrier, "MPIGUARD_DEBUG=on")
	for rank := range crowd {
		j.pid(rank)
	}
	for rank := range crowd - 1 {
		j.signal(rank, syscall.SIGSTOP)
	}
	j.signal(crowd-1, syscall.SIGUSR1)
	j.await(`ranks 0-8 +did not answer`)
	assert.Len(t, regexp.MustCompile(`notice goes around`).FindAllString(j.text(), -1), 2, "the waits for a silent rank")
}

// Rank 0 is in Finalize, while rank 1 has a lot for a survey to look at.
var isCostlyToSurvey = defineRun(func(ctx context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return nil
	}
	requests := make([]*comm.Request, 10_000)
	for i := range requests {
		requests[i] = get(comm.Irecv(world, make([]byte, 1), 1, i))
	}
	time.Sleep(6 * time.Second)
	for i := range requests {
		must(comm.Send(world, []byte{1}, 1, i))
	}
	return comm.WaitAll(ctx, requests...)
})

func TestCostlySurveysAreRare(t *testing.T) {
	t.Parallel()
	began := time.Now()
	ended := launch(t, 2, isCostlyToSurvey, "MPIGUARD_DEBUG=on").exits(0)
	// Each survey but the last has been made up for.
	var spent, last time.Duration
	for _, match := range regexp.MustCompile(`watchdog surveys the waits.* cost=(\S+)`).FindAllStringSubmatch(ended.text, -1) {
		spent, last = spent+last, get(time.ParseDuration(match[1]))
	}
	assert.Less(t, spent, time.Since(began)/100)
}

var startsLate = define(func() {
	for _, err := os.Stat(arg(0)); err != nil; _, err = os.Stat(arg(0)) {
		time.Sleep(50 * time.Millisecond)
	}
	mpi.Run(func(context.Context, *comm.Comm) error { return nil })
})

func TestASlowInitGivesOneLine(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	j := start(t, 3, startsLate.with(folder, ":", "-n", "1").with(startsLate.with(folder+"/go")...))
	j.await("Init is still waiting for the other ranks, which may just be slow")
	time.Sleep(time.Second)
	write(t, folder+"/go", "")
	j.wait().exits(0).times(1, "mpiguard:")
}

// With more ranks than a spare listens to, some tell it through others.
var hasSparesInACrowd = defineRun(func(ctx context.Context, world *comm.Comm) error {
	for _, culprit := range []int{-1, 0, 33} {
		err := ulfm.Config{Spares: 1}.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
			return map[int]error{culprit: errDiverged}[c.Rank()]
		})
		if (err != nil) != (culprit >= 0) {
			return fmt.Errorf("with the culprit %d: %w", culprit, err)
		}
	}
	return nil
})

func TestSparesOfACrowd(t *testing.T) {
	t.Parallel()
	launch(t, 35, hasSparesInACrowd).exits(0)
}
