package endings

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// failOnRankOne fails as the program's second argument says.
func failOnRankOne(world *comm.Comm) error {
	if world.Rank() != 1 {
		return nil
	}
	switch harness.Arg(1) {
	case "panic":
		panic("the first cause")
	case "slowly":
		return slowError{}
	}
	return errors.New("the first cause")
}

// slowError holds its rank up wherever it is examined, as a busy host may at any of those places.
type slowError struct{}

func (slowError) Error() string { return "the first cause" }

func (slowError) Unwrap() error {
	time.Sleep(50 * time.Millisecond)
	return nil
}

// thenDo returns the failure of rank 1, and on the others does next.
func thenDo(world *comm.Comm, next func() error) error {
	if err := failOnRankOne(world); err != nil {
		return err
	}
	return next()
}

//nolint:errcheck // As users write it.
var deferring = map[string]func(context.Context, *comm.Comm) error{
	"a started batch": func(ctx context.Context, world *comm.Comm) error {
		batch := harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(world, []int{0}, comm.AnySource, 0))))
		defer batch.Free()
		harness.Must(batch.Start())
		return thenDo(world, func() error { return batch.Wait(ctx) })
	},
	"a locked window": func(_ context.Context, world *comm.Comm) error {
		w := harness.FatalWindow(world)
		defer w.Free()
		harness.Must(w.LockAll())
		return thenDo(world, world.Barrier)
	},
	"everything, against a barrier": func(_ context.Context, world *comm.Comm) error {
		c := harness.Get(world.Dup())
		defer c.Free()
		defer harness.FatalWindow(c).Free()
		defer harness.DevNull(c).Close()
		return thenDo(world, c.Barrier)
	},
	"a file, against a write": func(_ context.Context, world *comm.Comm) (err error) {
		f := harness.DevNull(world)
		defer func() { err = errors.Join(err, f.Close()) }()
		return thenDo(world, func() error { return harness.Second(file.WriteAtAll(f, []int{1}, 0)) })
	},
	"a window, against any source": func(_ context.Context, world *comm.Comm) error {
		defer harness.FatalWindow(world).Free()
		return thenDo(world, func() error { return harness.Receive(world, comm.AnySource, 0) })
	},
	"a file that the others are done with": func(_ context.Context, world *comm.Comm) error {
		defer harness.DevNull(world).Close()
		return thenDo(world, func() error { return nil })
	},
}

var defers = harness.Define(func() {
	if len(os.Args) == 5 {
		mpi.Run(deferring[harness.Arg(0)])
		return
	}
	if err := func() error {
		harness.Must(mpi.Init())
		defer mpi.Finalize() //nolint:errcheck // As users write it.
		return deferring[harness.Arg(0)](context.Background(), mpi.World())
	}(); err != nil {
		log.Fatal(err)
	}
})

// Marks: long, vendor.
func TestFirstCauseWins(t *testing.T) {
	for name := range deferring {
		for how, status := range map[string]int{"error": 1, "panic": 2} {
			t.Run(name+" "+how, func(t *testing.T) {
				t.Parallel()
				harness.Launch(t, 3, defers.With(name, how)).Exits(status).Says("mpiguard: rank 1 of 3 .*the first cause").Times(0, "can never end")
			})
		}
	}
	t.Run("on a rank that is held up", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 3, defers.With("a window, against any source", "slowly")).Exits(1).Says("rank 1 of 3 .*the first cause").Times(0, "can never end")
	})
	t.Run("without Run", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 3, defers.With("everything, against a barrier", "error", "Init")).Fails().Says("the first cause")
	})
	t.Run("without a proof", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 2, defers.With("everything, against a barrier", "panic"), "MPIGUARD_PEERS=off").Exits(2).Says("the first cause")
	})
}

var ignoresARefusedFree = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	_ = harness.Get(comm.Irecv(world, []int{0}, 0, 0)).Free()
	switch harness.Arg(0) {
	case "calls":
		_ = world.Barrier()
		fmt.Println("went on")
	case "computes":
		time.Sleep(time.Hour)
	}
	return nil
})

func TestRefusedCleanupStillAborts(t *testing.T) {
	for _, then := range []string{"returns", "calls", "computes"} {
		t.Run(then, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 1, ignoresARefusedFree.With(then)).Exits(1).Times(1, `Free on "world": invalid request`).Times(0, "went on")
		})
	}
}

// Rank 1 comes as late as the argument says, which may be beyond a panic's patience.
var catchesAThrow = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.SetErrhandler(errhandler.Throw))
	err := errhandler.Try(func() error {
		defer harness.FatalWindow(world).Free() //nolint:errcheck // As users write it.
		if world.Rank() == 1 {
			time.Sleep(harness.Get(time.ParseDuration(harness.Arg(0))))
		}
		return comm.Send(world, []int{1}, -1, 0)
	})
	fmt.Println("caught", errors.Is(err, errhandler.ErrRank))
	return nil
})

var recoversLate = harness.Define(func() {
	harness.Must(mpi.Init())
	defer func() { fmt.Println("recovered", recover(), mpi.Finalize()) }()
	time.Sleep(time.Duration(mpi.World().Rank()) * harness.LongEnough)
	panic("everywhere")
})

var agreesLate = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	err := ulfm.Run(ctx, world, func(context.Context, *comm.Comm) error {
		time.Sleep(time.Duration(world.Rank()) * 6 * time.Second)
		return harness.ErrDiverged
	})
	fmt.Println("caught", errors.Is(err, harness.ErrDiverged))
	return nil
})

// Marks: long, logic.
func TestRecoveredFailuresOnRanksThatAreApart(t *testing.T) {
	for name, p := range map[string]harness.Program{"4s": catchesAThrow.With("4s"), "11s": catchesAThrow.With("11s"), "Finalize": recoversLate, "ulfm.Run": agreesLate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, p).Succeeds().Times(2, "caught true|recovered everywhere <nil>")
		})
	}
}

var panicsUnderWait = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	go harness.Heartbeat()
	wg.Go(func() { _ = harness.Receive(world, 1-world.Rank(), 0) })
	if world.Rank() == 1 {
		panic("held up") // at: held up
	}
	return nil
})

func TestHangReportShowsAPanic(t *testing.T) {
	t.Parallel()
	j := harness.Start(t, 2, panicsUnderWait, "MPIGUARD_HANG_REPORT=2s")
	assert.Less(t, harness.Get(time.ParseDuration(j.Await(`no rank has made progress for (\S+)\n`)[1])), 10*time.Second, "no fivefold delay")
	j.Await(`rank 1 +panicking .*` + harness.Place("held up"))
}

var neverWaits = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return comm.Send(world, make([]int, 2), 1, 0)
	}
	request := harness.Get(comm.Irecv(world, make([]int, 1), 0, 0))
	if harness.Arg(0) == "cancels" {
		time.Sleep(time.Second)
		return request.Cancel()
	}
	return nil
})

func TestFailureThatNobodyWaitsFor(t *testing.T) {
	t.Parallel()
	for _, then := range []string{"returns", "cancels"} {
		harness.Launch(t, 2, neverWaits.With(then)).Exits(1).Says("mpiguard: rank 1 .*Irecv .*message truncated")
	}
	harness.Launch(t, 2, neverWaits.With("returns"), "MPIGUARD_ERRHANDLER=throw").Exits(1).Says("message truncated")
	harness.Launch(t, 2, neverWaits.With("returns"), "MPIGUARD_ERRHANDLER=return").Exits(0).Says("warning: nobody waited .*message truncated")
}

type panickyError struct{}

func (panickyError) Error() string { panic("cannot say") }

func TestRecoveredPanicInsideACall(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		if world.Rank() == 0 {
			assert.Panics(t, func() { _ = world.Agree(panickyError{}) })
		} else {
			assert.ErrorContains(t, world.Agree(nil), "panicked")
		}
		require.NoError(t, world.Barrier())
	})
}

var leavesAListener = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	mpi.OnFinalize(ctx.Err)
	request := harness.Get(comm.Irecv(world, []int{0}, comm.AnySource, 0))
	go func() {
		defer request.Cancel() //nolint:errcheck // As users write it.
		_, _ = request.Wait(ctx)
		time.Sleep(time.Duration(world.Rank()) * 20 * time.Millisecond)
	}()
	time.Sleep(100 * time.Millisecond)
	return nil
})

func TestListenerEndsWithTheJob(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 3, leavesAListener).Exits(0).Times(0, "aborting")
}
