package endings

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/pool"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestChainOfHandlers(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		heard := make(chan string, 16)
		add := func(name string, action mpi.Action) func() {
			return mpi.OnEvent(func(e mpi.Event) mpi.Action {
				assert.True(t, e.Kind == mpi.Notified && e.Source == 1 && e.Signal == nil && errors.Is(e.Err, harness.ErrDiverged))
				heard <- name + " " + e.Err.Error()
				return action
			})
		}
		round := func(want ...string) {
			require.NoError(t, world.Barrier())
			if world.Rank() == 1 {
				require.NoError(t, mpi.Notify(fmt.Errorf("x: %w", harness.ErrDiverged)))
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

// Marks: race.
func TestNotifyReachesEveryRank(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 4, harness.StopsCleanly, "GOMAXPROCS=1").Succeeds().Times(4, "stopped by step 9: diverged true")
}

var notifies = harness.Define(func() {
	if harness.Arg(0) == "panic" {
		mpi.OnEvent(func(mpi.Event) mpi.Action { panic("the handler broke") })
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		if harness.Arg(0) == "all" || world.Rank() == 2 {
			return mpi.Notify(errors.New("out of fuel"))
		}
		return nil
	})
})

func TestUnhandledEventsGiveOneReport(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 4, notifies.With("one")).Exits(1).Times(1, "out of fuel").Says(`mpiguard: rank 2 of 4 .*unhandled event.*out of fuel`)
	harness.Launch(t, 4, notifies.With("all")).Exits(1).Times(1, "out of fuel")
	harness.Launch(t, 4, notifies.With("panic")).Exits(2).Times(1, "out of fuel.*the handler broke")
}

var flood = harness.Define(func() {
	var count, peak atomic.Uint64
	mpi.OnEvent(func(e mpi.Event) mpi.Action {
		if errors.Is(e.Err, harness.ErrDiverged) {
			fmt.Printf("after %d events, the heap was small: %v\n", count.Load(), peak.Load() < 16<<20)
			return mpi.Pass
		}
		// Slow handlers make the senders hold back.
		if count.Add(1)%2000 == 0 {
			peak.Store(max(peak.Load(), harness.LiveHeap()))
		}
		return mpi.Handled
	})
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		for i := 0; i < 100_000 && world.Rank() == 1; i++ {
			harness.Must(mpi.Notify(fmt.Errorf("%0500d", i)))
		}
		if world.Rank() == 1 {
			return mpi.Notify(harness.ErrDiverged)
		}
		return nil
	})
})

// Marks: long, logic.
func TestFloodOfEvents(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, flood).Exits(1).Says("after 100000 events, the heap was small: true", "unhandled event.*diverged").Times(0, "false")
}

var taskPanics = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return world.Barrier()
	}
	core := harness.Get(pool.New()).Cores()[0]
	return harness.Get(pool.New(core, core)).Run(ctx,
		func(context.Context) error { time.Sleep(time.Hour); return nil },
		func(context.Context) error { panic("bad cell") }, // at: task
	)
})

func TestPanicInATask(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, taskPanics).Exits(2).Says(`mpiguard: rank 1 .*panic in task 1: bad cell\n.*` + harness.Place("task"))
}
