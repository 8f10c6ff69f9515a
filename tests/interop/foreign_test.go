package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	gompi "github.com/mpiguard/mpiguard/tests/gompi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var foreignMistake = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	target := harness.Get(world.Fortran())
	if harness.Arg(0) == "unknown" {
		target = foreign.Dup(target, false)
	}
	harness.Must(world.SetErrhandler(map[string]*errhandler.Handler{
		"fatal": errhandler.Fatal, "throw": errhandler.Throw, "unknown": errhandler.Return,
		"panic": errhandler.New("panics", func(*comm.Comm, *errhandler.Error) { panic("no way") }),
	}[harness.Arg(0)]))
	if world.Rank() == 1 {
		_ = errhandler.Try(func() error { foreign.BadSend(target); return nil }) // at: bad send
	}
	return world.Barrier()
})

// Marks: short, abi.
func TestForeignFailureEndsTheJob(t *testing.T) {
	for _, handler := range []string{"fatal", "throw", "panic", "unknown"} {
		t.Run(handler, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, foreignMistake.With(handler)).Exits(1).Says(`mpiguard: rank 1 .*a foreign call.*invalid rank`, harness.Place("bad send"))
		})
	}
}

var withGompi = harness.Define(func() {
	runtime.LockOSThread()
	gompi.Start(harness.Arg(0) == "threaded")
	before := runtime.NumGoroutine()
	harness.Must(mpi.Init(mpi.WithErrhandler(errhandler.New("print", func(_ *comm.Comm, failure *errhandler.Error) {
		fmt.Println("handled:", failure.Class)
	}))))
	world := mpi.World()
	if world.Rank() == 0 {
		gompi.SendFloat64s(harness.Sequence(1<<15, func(int) float64 { return 1 }), 1, 0)
	} else {
		all := make([]float64, 1<<16)
		gompi.RecvPreallocFloat64s(all[:1], 0, 0)
		if all[1] != 0 {
			panic("a truncated receive wrote past its buffer")
		}
	}
	harness.Must(world.Barrier())

	if harness.Arg(1) == "ours first" {
		harness.Must(mpi.Finalize())
		gompi.Barrier()
	}
	gompi.Stop()
	_ = world.Barrier()
	// Package os/signal keeps one goroutine for good.
	fmt.Println("left running:", max(settledGoroutines(before+1)-before-1, 0))
})

func settledGoroutines(want int) int {
	for range 200 {
		if runtime.NumGoroutine() > want {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return runtime.NumGoroutine()
}

func TestJobStartedByGompi(t *testing.T) {
	for _, args := range [][]string{{"threaded", "ours first"}, {"threaded", "owner first"}, {"single", "ours first"}, {"single", "owner first"}} {
		t.Run(strings.Join(args, ", "), func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, withGompi.With(args...)).Succeeds().
				Times(1, "handled: message truncated").Times(2, "handled: MPI is not running").Times(2, "left running: 0")
		})
	}
}

var serialized = harness.Define(func() {
	runtime.LockOSThread()
	gompi.Start(false)
	defer gompi.Stop()
	harness.Must(mpi.Init(mpi.WithErrhandler(errhandler.Return)))
	world := mpi.World()
	if world.Rank() == 0 {
		go func() {
			time.Sleep(300 * time.Millisecond)
			fmt.Println("busy:", errors.Is(mpi.Self().Barrier(), errhandler.ErrBusy))
			harness.Must(os.WriteFile(harness.Arg(0), nil, 0o666))
		}()
	}
	for world.Rank() == 1 && harness.Second(os.Stat(harness.Arg(0))) != nil {
		time.Sleep(10 * time.Millisecond)
	}
	harness.Must(world.Barrier())
	fmt.Println("notify:", errors.Is(mpi.Notify(harness.ErrDiverged), errors.ErrUnsupported))
})

func TestBelowThreadMultiple(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, serialized.With(t.TempDir()+"/tried")).Succeeds().Says("busy: true").Times(2, "notify: true")
}

var gompiPanics = harness.Define(func() {
	gompi.Start(true)
	defer gompi.Stop()
	harness.Must(mpi.Init())
	harness.Must(harness.PanicOnRankOne(mpi.World()))
})

func TestPanicUnderGompisDeferredStop(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, gompiPanics).Exits(2).Says("mpiguard: rank 1.*the flux is negative")
}

var onlyForeign = harness.Define(func() {
	gompi.Start(true)
	defer gompi.Stop()
	gompi.SendFloat64s([]float64{4}, 0, 0)
	gompi.Barrier()
})

var besideForeign = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	buf := []float64{0}
	harness.Get(comm.Recv(world, buf, 1, 0))
	fmt.Println("got", buf[0])
	return world.Barrier()
})

func TestPeersOffBesideAnotherProgram(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, besideForeign.With(":", "-n", "1").With(onlyForeign...), "MPIGUARD_PEERS=off").Succeeds().Says("got 4")
}

var busyInOwnersFinalize = harness.Define(func() {
	runtime.LockOSThread()
	gompi.Start(true)
	defer map[string]func(){"C": gompi.Stop, "Fortran": foreign.FinalizeAsFortran}[harness.Arg(0)]()
	harness.Must(mpi.Init())
	mpi.OnFinalize(func() error {
		var probers sync.WaitGroup
		for range 4 {
			probers.Go(func() {
				for range 20_000 {
					harness.Must(harness.Third(comm.Iprobe[int](mpi.World(), comm.AnySource, 0)))
				}
			})
		}
		probers.Wait()
		fmt.Println("probed")
		return nil
	})
})

// Marks: short, abi.
func TestThreadsAreSafeInTheOwnersFinalize(t *testing.T) {
	t.Parallel()
	for _, language := range []string{"C", "Fortran"} {
		harness.Launch(t, 2, busyInOwnersFinalize.With(language)).Succeeds().Times(2, "probed")
	}
}

func TestRanksInCJoinAMax(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 4, func(t *testing.T, world *comm.Comm) {
		handle, values := harness.Get(world.Fortran()), slices.Repeat([]float64{float64(world.Rank())}, 5000)
		if world.Rank() == 1 {
			foreign.Max(handle, values)
		} else {
			require.NoError(t, comm.Allreduce(world, values, values, comm.Max))
		}
		assert.Equal(t, []float64{3, 3}, []float64{slices.Min(values), slices.Max(values)})
	})
}
