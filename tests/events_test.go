package tests

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/pool"
)

func TestChainOfHandlers(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		heard := make(chan string, 16)
		add := func(name string, action mpi.Action) func() {
			return mpi.OnEvent(func(e mpi.Event) mpi.Action {
				assert.True(t, e.Kind == mpi.Notified && e.Source == 1 && e.Signal == nil && errors.Is(e.Err, errDiverged))
				heard <- name + " " + e.Err.Error()
				return action
			})
		}
		round := func(want ...string) {
			if require.NoError(t, world.Barrier()); world.Rank() == 1 {
				require.NoError(t, mpi.Notify(fmt.Errorf("x: %w", errDiverged)))
			}
			for _, name := range want {
				assert.Equal(t, name+" x: diverged", <-heard)
			}
		}
		add("oldest", mpi.Handled)
		remove := add("middle", mpi.Handled)
		add("newest", mpi.Pass)
		round("newest", "middle")
		remove()
		remove()
		round("newest", "oldest")
		assert.ErrorIs(t, mpi.Notify(nil), errhandler.ErrArg)
	})
}

// Rank 0 notifies and leaves, 1 computes, 2 sleeps, and 3 is blocked in MPI.
var stopsCleanly = define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action {
		if mpi.World().Rank() == 3 {
			must(comm.Send(mpi.World(), []int{}, 3, 0))
		}
		return mpi.Stop
	})
	var job context.Context
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		switch job = ctx; world.Rank() {
		case 0:
			return mpi.Notify(fmt.Errorf("step 9: %w", errDiverged))
		case 1:
			for ctx.Err() == nil {
				runtime.KeepAlive(ctx)
			}
		case 2:
			<-ctx.Done()
		case 3:
			return second(comm.Recv(world, []int{}, 3, 0))
		}
		return nil
	})
	fmt.Println("stopped by", context.Cause(job), errors.Is(context.Cause(job), errDiverged))
})

func TestNotifyReachesEveryRank(t *testing.T) {
	t.Parallel()
	launch(t, 4, stopsCleanly, "GOMAXPROCS=1").succeeds().times(4, "stopped by step 9: diverged true")
}

var notifies = define(func() {
	if arg(0) == "panic" {
		mpi.OnEvent(func(mpi.Event) mpi.Action { panic("the handler broke") })
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		if arg(0) == "all" || world.Rank() == 2 {
			return mpi.Notify(errors.New("out of fuel"))
		}
		return nil
	})
})

func TestUnhandledEventsGiveOneReport(t *testing.T) {
	t.Parallel()
	launch(t, 4, notifies.with("one")).exits(1).times(1, "out of fuel").says(`mpiguard: rank 2 of 4 .*unhandled event.*out of fuel`)
	launch(t, 4, notifies.with("all")).exits(1).times(1, "out of fuel")
	launch(t, 4, notifies.with("panic")).exits(2).times(1, "out of fuel.*the handler broke")
}

var flood = define(func() {
	var count, peak atomic.Uint64
	mpi.OnEvent(func(e mpi.Event) mpi.Action {
		if errors.Is(e.Err, errDiverged) {
			fmt.Printf("after %d events, the heap was small: %v\n", count.Load(), peak.Load() < 16<<20)
			return mpi.Pass
		}
		// Slow handlers make the senders hold back.
		if count.Add(1)%2000 == 0 {
			peak.Store(max(peak.Load(), liveHeap()))
		}
		return mpi.Handled
	})
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		for i := 0; i < 100_000 && world.Rank() == 1; i++ {
			must(mpi.Notify(fmt.Errorf("%0500d", i)))
		}
		if world.Rank() == 1 {
			return mpi.Notify(errDiverged)
		}
		return nil
	})
})

func TestFloodOfEvents(t *testing.T) {
	t.Parallel()
	launch(t, 2, flood).exits(1).says("after 100000 events, the heap was small: true", "unhandled event.*diverged").times(0, "false")
}

var taskPanics = defineRun(func(ctx context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return world.Barrier()
	}
	core := get(pool.New()).Cores()[0]
	return get(pool.New(core, core)).Run(ctx,
		func(context.Context) error { time.Sleep(time.Hour); return nil },
		func(context.Context) error { panic("bad cell") }, // at: task
	)
})

func TestPanicInATask(t *testing.T) {
	t.Parallel()
	launch(t, 2, taskPanics).exits(2).says(`mpiguard: rank 1 .*panic in task 1: bad cell\n.*` + place("task"))
}
