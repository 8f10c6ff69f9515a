package tests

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
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	gompi "github.com/mpiguard/mpiguard/tests/gompi"
	"github.com/mpiguard/mpiguard/win"
)

func (k kind[T]) checkForeignFailure(t *testing.T, world *comm.Comm, fail func(f2c.Fint) int) {
	o := k.open(world)
	var heard []*errhandler.Error
	require.NoError(t, o.SetErrhandler(errhandler.New("listener", func(got T, failure *errhandler.Error) {
		assert.True(t, got == o)
		assert.ErrorIs(t, world.Barrier(), errhandler.ErrBusy, "no MPI inside a foreign call")
		heard = append(heard, failure)
	})))
	fail(get(o.Fortran())) // at: foreign call
	require.Len(t, heard, 1)
	assert.NotZero(t, heard[0].Code)
	assert.Equal(t, o.Name(), heard[0].Object)
	var lines []string
	for frames, more := runtime.CallersFrames(heard[0].Stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		lines = append(lines, fmt.Sprintf("%s:%d", frame.File, frame.Line))
	}
	assert.Regexp(t, place("foreign call"), strings.Join(lines, " "))

	require.NoError(t, o.SetErrhandler(errhandler.Return))
	assert.NotZero(t, fail(get(o.Fortran())), "under Return the foreign caller gets the code")
	require.NoError(t, k.free(o))
}

func TestForeignFailuresReachTheHandler(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		comms.checkForeignFailure(t, world, foreign.BadSend)
		windows.checkForeignFailure(t, world, foreign.BadLock)
		files.checkForeignFailure(t, world, foreign.BadRead)
	})
}

var foreignMistake = defineRun(func(_ context.Context, world *comm.Comm) error {
	target := get(world.Fortran())
	if arg(0) == "unknown" {
		target = foreign.Dup(target, false)
	}
	must(world.SetErrhandler(map[string]*errhandler.Handler{
		"fatal": errhandler.Fatal, "throw": errhandler.Throw, "unknown": errhandler.Return,
		"panic": errhandler.New("panics", func(*comm.Comm, *errhandler.Error) { panic("no way") }),
	}[arg(0)]))
	if world.Rank() == 1 {
		_ = errhandler.Try(func() error { foreign.BadSend(target); return nil }) // at: bad send
	}
	return world.Barrier()
})

func TestForeignFailureEndsTheJob(t *testing.T) {
	for _, handler := range []string{"fatal", "throw", "panic", "unknown"} {
		t.Run(handler, func(t *testing.T) {
			t.Parallel()
			launch(t, 2, foreignMistake.with(handler)).exits(1).says(`mpiguard: rank 1 .*a foreign call.*invalid rank`, place("bad send"))
		})
	}
}

func TestAdoptedObjects(t *testing.T) {
	t.Setenv("MPIGUARD_ERRHANDLER", "throw")
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		parent, other := get(world.Fortran()), 1-world.Rank()
		theirs := foreign.Dup(parent, true)
		c := get(comm.FromFortran(theirs))
		assert.Same(t, c, get(comm.FromFortran(theirs)))
		assert.Same(t, errhandler.Return, c.Errhandler())
		assert.Equal(t, "theirs", c.Name())
		checkCollectives(t, c)
		require.NoError(t, errors.Join(c.SetErrhandler(errhandler.Fatal), c.Free()))
		assert.NotZero(t, foreign.BadSend(theirs), "its owner has it back, with its handler")
		c = get(comm.FromFortran(theirs))
		foreign.FreeComm(theirs)
		assert.ErrorIs(t, c.Barrier(), errhandler.ErrFreed)

		theirs = foreign.MakeWin(parent)
		w, back := get(win.FromFortran(theirs)), []int32{0}
		assert.Same(t, errhandler.Throw, w.Errhandler())
		require.NoError(t, errors.Join(w.SetErrhandler(errhandler.Return), w.Fence(), win.Put(w, []int32{7}, other, 3), w.Fence(), win.Get(w, back, other, 3), w.Fence()))
		assert.EqualValues(t, 7, back[0])
		assert.ErrorIs(t, win.Put(w, back, world.Rank(), 4), errhandler.ErrRMARange)
		foreign.FreeWin(theirs)
		assert.ErrorIs(t, w.Fence(), errhandler.ErrFreed)

		theirs = foreign.OpenFile(parent, sharedDir(t, world)+"/theirs")
		f := get(file.FromFortran(theirs))
		get(file.WriteAtAll(f, []int32{int32(world.Rank()) + 5}, int64(4*world.Rank())))
		publish(t, world, f)
		get(file.ReadAt(f, back, int64(4*other)))
		assert.EqualValues(t, other+5, back[0])
		require.NoError(t, f.Close())
		assert.Zero(t, foreign.CloseFile(theirs))

		ours := get(world.Dup())
		foreign.FreeComm(get(ours.Fortran()))
		assert.ErrorIs(t, ours.Free(), errhandler.ErrFreed)
	})
}

var withGompi = define(func() {
	runtime.LockOSThread()
	gompi.Start(arg(0) == "threaded")
	before := runtime.NumGoroutine()
	must(mpi.Init(mpi.WithErrhandler(errhandler.New("print", func(_ *comm.Comm, failure *errhandler.Error) {
		fmt.Println("handled:", failure.Class)
	}))))
	world := mpi.World()
	if all := make([]float64, 1<<16); world.Rank() == 0 {
		gompi.SendFloat64s(sequence(1<<15, func(int) float64 { return 1 }), 1, 0)
	} else if gompi.RecvPreallocFloat64s(all[:1], 0, 0); all[1] != 0 {
		panic("a truncated receive wrote past its buffer")
	}
	must(world.Barrier())

	if arg(1) == "ours first" {
		must(mpi.Finalize())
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
			launch(t, 2, withGompi.with(args...)).succeeds().
				times(1, "handled: message truncated").times(2, "handled: MPI is not running").times(2, "left running: 0")
		})
	}
}

var serialized = define(func() {
	runtime.LockOSThread()
	gompi.Start(false)
	defer gompi.Stop()
	must(mpi.Init(mpi.WithErrhandler(errhandler.Return)))
	world := mpi.World()
	if world.Rank() == 0 {
		go func() {
			time.Sleep(300 * time.Millisecond)
			fmt.Println("busy:", errors.Is(mpi.Self().Barrier(), errhandler.ErrBusy))
			must(os.WriteFile(arg(0), nil, 0o666))
		}()
	}
	for world.Rank() == 1 && second(os.Stat(arg(0))) != nil {
		time.Sleep(10 * time.Millisecond)
	}
	must(world.Barrier())
	fmt.Println("notify:", errors.Is(mpi.Notify(errDiverged), errors.ErrUnsupported))
})

func TestBelowThreadMultiple(t *testing.T) {
	t.Parallel()
	launch(t, 2, serialized.with(t.TempDir()+"/tried")).succeeds().says("busy: true").times(2, "notify: true")
}

var gompiPanics = define(func() {
	gompi.Start(true)
	defer gompi.Stop()
	must(mpi.Init())
	must(panicOnRankOne(mpi.World()))
})

func TestPanicUnderGompisDeferredStop(t *testing.T) {
	t.Parallel()
	launch(t, 2, gompiPanics).exits(2).says("mpiguard: rank 1.*the flux is negative")
}

var onlyForeign = define(func() {
	gompi.Start(true)
	defer gompi.Stop()
	gompi.SendFloat64s([]float64{4}, 0, 0)
	gompi.Barrier()
})

var besideForeign = defineRun(func(_ context.Context, world *comm.Comm) error {
	buf := []float64{0}
	get(comm.Recv(world, buf, 1, 0))
	fmt.Println("got", buf[0])
	return world.Barrier()
})

func TestPeersOffBesideAnotherProgram(t *testing.T) {
	t.Parallel()
	launch(t, 1, besideForeign.with(":", "-n", "1").with(onlyForeign...), "MPIGUARD_PEERS=off").succeeds().says("got 4")
}

var busyInOwnersFinalize = define(func() {
	runtime.LockOSThread()
	gompi.Start(true)
	defer map[string]func(){"C": gompi.Stop, "Fortran": foreign.FinalizeAsFortran}[arg(0)]()
	must(mpi.Init())
	mpi.OnFinalize(func() error {
		var probers sync.WaitGroup
		for range 4 {
			probers.Go(func() {
				for range 20_000 {
					must(third(comm.Iprobe[int](mpi.World(), comm.AnySource, 0)))
				}
			})
		}
		probers.Wait()
		fmt.Println("probed")
		return nil
	})
})

func TestThreadsAreSafeInTheOwnersFinalize(t *testing.T) {
	t.Parallel()
	for _, language := range []string{"C", "Fortran"} {
		launch(t, 2, busyInOwnersFinalize.with(language)).succeeds().times(2, "probed")
	}
}

func TestRanksInCJoinAMax(t *testing.T) {
	t.Parallel()
	onRanks(t, 4, func(t *testing.T, world *comm.Comm) {
		handle, values := get(world.Fortran()), slices.Repeat([]float64{float64(world.Rank())}, 5000)
		if world.Rank() == 1 {
			foreign.Max(handle, values)
		} else {
			require.NoError(t, comm.Allreduce(world, values, values, comm.Max))
		}
		assert.Equal(t, []float64{3, 3}, []float64{slices.Min(values), slices.Max(values)})
	})
}
