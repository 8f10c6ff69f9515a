package tests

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
	"github.com/mpiguard/mpiguard/win"
)

// failOnRankOne fails as the program's second argument says.
func failOnRankOne(world *comm.Comm) error {
	if world.Rank() != 1 {
		return nil
	}
	if arg(1) == "panic" {
		panic("the first cause")
	}
	return errors.New("the first cause")
}

func fatalWindow(world *comm.Comm) *win.Win {
	w, _, err := win.Allocate[int](world, 1)
	must(err)
	return w
}

func devNull(world *comm.Comm) *file.File { return get(file.Open(world, os.DevNull, file.ReadWrite)) }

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
		batch := get(comm.NewBatch(get(comm.RecvInit(world, []int{0}, comm.AnySource, 0))))
		defer batch.Free()
		must(batch.Start())
		return thenDo(world, func() error { return batch.Wait(ctx) })
	},
	"a locked window": func(_ context.Context, world *comm.Comm) error {
		w := fatalWindow(world)
		defer w.Free()
		must(w.LockAll())
		return thenDo(world, world.Barrier)
	},
	"everything, against a barrier": func(_ context.Context, world *comm.Comm) error {
		c := get(world.Dup())
		defer c.Free()
		defer fatalWindow(c).Free()
		defer devNull(c).Close()
		return thenDo(world, c.Barrier)
	},
	"a file, against a write": func(_ context.Context, world *comm.Comm) (err error) {
		f := devNull(world)
		defer func() { err = errors.Join(err, f.Close()) }()
		return thenDo(world, func() error { return second(file.WriteAtAll(f, []int{1}, 0)) })
	},
	"a window, against any source": func(_ context.Context, world *comm.Comm) error {
		defer fatalWindow(world).Free()
		return thenDo(world, func() error { return receive(world, comm.AnySource, 0) })
	},
	"a file that the others are done with": func(_ context.Context, world *comm.Comm) error {
		defer devNull(world).Close()
		return thenDo(world, func() error { return nil })
	},
}

var defers = define(func() {
	if len(os.Args) == 5 {
		mpi.Run(deferring[arg(0)])
		return
	}
	if err := func() error {
		must(mpi.Init())
		defer mpi.Finalize() //nolint:errcheck // As users write it.
		return deferring[arg(0)](background, mpi.World())
	}(); err != nil {
		log.Fatal(err)
	}
})

func TestFirstCauseWins(t *testing.T) {
	for name := range deferring {
		for how, status := range map[string]int{"error": 1, "panic": 2} {
			t.Run(name+" "+how, func(t *testing.T) {
				t.Parallel()
				launch(t, 3, defers.with(name, how)).exits(status).says("mpiguard: rank 1 of 3 .*the first cause").times(0, "can never end")
			})
		}
	}
	t.Run("without Run", func(t *testing.T) {
		t.Parallel()
		launch(t, 3, defers.with("everything, against a barrier", "error", "Init")).fails().says("the first cause")
	})
	t.Run("without a proof", func(t *testing.T) {
		t.Parallel()
		launch(t, 2, defers.with("everything, against a barrier", "panic"), "MPIGUARD_PEERS=off").exits(2).says("the first cause")
	})
}

var ignoresARefusedFree = defineRun(func(_ context.Context, world *comm.Comm) error {
	_ = get(comm.Irecv(world, []int{0}, 0, 0)).Free()
	switch arg(0) {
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
			launch(t, 1, ignoresARefusedFree.with(then)).exits(1).times(1, `Free on "world": invalid request`).times(0, "went on")
		})
	}
}

// Rank 1 comes as late as the argument says, which may be beyond a panic's patience.
var catchesAThrow = defineRun(func(_ context.Context, world *comm.Comm) error {
	must(world.SetErrhandler(errhandler.Throw))
	err := errhandler.Try(func() error {
		defer fatalWindow(world).Free() //nolint:errcheck // As users write it.
		if world.Rank() == 1 {
			time.Sleep(get(time.ParseDuration(arg(0))))
		}
		return comm.Send(world, []int{1}, -1, 0)
	})
	fmt.Println("caught", errors.Is(err, errhandler.ErrRank))
	return nil
})

var recoversLate = define(func() {
	must(mpi.Init())
	defer func() { fmt.Println("recovered", recover(), mpi.Finalize()) }()
	time.Sleep(time.Duration(mpi.World().Rank()) * longEnough)
	panic("everywhere")
})

var agreesLate = defineRun(func(ctx context.Context, world *comm.Comm) error {
	err := ulfm.Run(ctx, world, func(context.Context, *comm.Comm) error {
		time.Sleep(time.Duration(world.Rank()) * 6 * time.Second)
		return errDiverged
	})
	fmt.Println("caught", errors.Is(err, errDiverged))
	return nil
})

func TestRecoveredFailuresOnRanksThatAreApart(t *testing.T) {
	for name, p := range map[string]program{"4s": catchesAThrow.with("4s"), "11s": catchesAThrow.with("11s"), "Finalize": recoversLate, "ulfm.Run": agreesLate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			launch(t, 2, p).succeeds().times(2, "caught true|recovered everywhere <nil>")
		})
	}
}

var panicsUnderWait = defineRun(func(_ context.Context, world *comm.Comm) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	go heartbeat()
	if wg.Go(func() { _ = receive(world, 1-world.Rank(), 0) }); world.Rank() == 1 {
		panic("held up") // at: held up
	}
	return nil
})

func TestHangReportShowsAPanic(t *testing.T) {
	t.Parallel()
	j := start(t, 2, panicsUnderWait, "MPIGUARD_HANG_REPORT=2s")
	assert.Less(t, get(time.ParseDuration(j.await(`no rank has made progress for (\S+)\n`)[1])), 10*time.Second, "no fivefold delay")
	j.await(`rank 1 +panicking .*` + place("held up"))
}

var neverWaits = defineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return comm.Send(world, make([]int, 2), 1, 0)
	}
	request := get(comm.Irecv(world, make([]int, 1), 0, 0))
	if arg(0) == "cancels" {
		time.Sleep(time.Second)
		return request.Cancel()
	}
	return nil
})

func TestFailureThatNobodyWaitsFor(t *testing.T) {
	t.Parallel()
	for _, then := range []string{"returns", "cancels"} {
		launch(t, 2, neverWaits.with(then)).exits(1).says("mpiguard: rank 1 .*Irecv .*message truncated")
	}
	launch(t, 2, neverWaits.with("returns"), "MPIGUARD_ERRHANDLER=throw").exits(1).says("message truncated")
	launch(t, 2, neverWaits.with("returns"), "MPIGUARD_ERRHANDLER=return").exits(0).says("warning: nobody waited .*message truncated")
}

type panickyError struct{}

func (panickyError) Error() string { panic("cannot say") }

func TestRecoveredPanicInsideACall(t *testing.T) {
	onOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		if world.Rank() == 0 {
			assert.Panics(t, func() { _ = world.Agree(panickyError{}) })
		} else {
			assert.ErrorContains(t, world.Agree(nil), "panicked")
		}
		require.NoError(t, world.Barrier())
	})
}

var leavesAListener = defineRun(func(ctx context.Context, world *comm.Comm) error {
	mpi.OnFinalize(ctx.Err)
	request := get(comm.Irecv(world, []int{0}, comm.AnySource, 0))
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
	launch(t, 3, leavesAListener).exits(0).times(0, "aborting")
}
