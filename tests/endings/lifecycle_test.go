package endings

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

var panics = map[string]harness.Program{
	"in Run": harness.DefineRun(func(_ context.Context, world *comm.Comm) error { return harness.PanicOnRankOne(world) }),
	"under a deferred Finalize": harness.Define(func() {
		harness.Must(mpi.Init())
		defer mpi.Finalize() //nolint:errcheck // As users write it.
		harness.Must(harness.PanicOnRankOne(mpi.World()))
	}),
	"under a deferred function that calls Finalize": harness.Define(func() {
		harness.Must(mpi.Init())
		defer func() { _ = mpi.Finalize() }()
		harness.Must(harness.PanicOnRankOne(mpi.World()))
	}),
	"in Run, under a deferred function that calls Finalize": harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
		defer func() { _ = mpi.Finalize() }()
		return harness.PanicOnRankOne(world)
	}),
	"under a deferred Free and Close": harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
		c, f := harness.Get(world.Dup()), harness.Get(file.Open(world, os.DevNull, file.ReadOnly))
		w, _, err := win.Allocate[int](world, 1)
		harness.Must(err)
		defer func() { _ = errors.Join(c.Free(), w.Free(), f.Close()) }()
		return harness.PanicOnRankOne(c)
	}),
}

// Marks: short.
func TestPanicOnOneRank(t *testing.T) {
	for name, p := range panics {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 3, p).Exits(2).Times(1, "mpiguard: .*the flux is negative").Times(1, `mpiguard: rank \d`).Says(`mpiguard: rank 1 of 3`, harness.Place("panic"))
		})
	}
}

var recovered = harness.Define(func() {
	harness.Must(mpi.Init())
	defer func() { fmt.Println("recovered", recover(), mpi.Finalize()) }()
	panic("everywhere")
})

func TestRecoveredPanicFinalizes(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, recovered).Succeeds().Times(2, "recovered everywhere <nil>")
}

func TestFailureOnOneRank(t *testing.T) {
	send := `Send on "world": invalid rank: dest 7 is outside 0\.\.2\n    \S+ +` + harness.Place("send")
	for args, want := range map[string]struct {
		status int
		report string
	}{
		"error": {1, `no mesh\\nmpiguard: forged`}, "fatal": {1, send}, "throw": {1, send}, "goexit": {1, `.*Goexit.*\n.*` + harness.Place("goexit")},
		"abort 7": {7, "enough"}, "abort 0": {1, "enough"}, "abort 256": {1, "enough"},
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 3, harness.EndsEarly.With(strings.Fields(args)...)).Exits(want.status).
				Times(1, `mpiguard: rank \d`).Times(0, `core\.|comm\.`).Says(`(?m)^mpiguard: rank 1 of 3 \(.+\): ` + want.report)
		})
	}
}

var worksOn = harness.Define(func() {
	mpi.Run(func(context.Context, *comm.Comm) error { return nil })
	if mpi.World().Rank() == 1 {
		time.Sleep(time.Second)
		fmt.Println("still here")
		os.Exit(3)
	}
})

// Marks: short.
func TestWorkAfterFinalize(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 3, worksOn).Exits(3).Says("still here")
}

var outOfTime = harness.Define(func() {
	try := func(when string) {
		world := mpi.World()
		for _, err := range []error{
			world.Barrier(), comm.Send(world, []int{1}, 0, 0), harness.Second(world.Dup()), harness.Third(win.Allocate[int](world, 1)),
			harness.Second(file.Open(world, os.DevNull, file.ReadOnly)), mpi.Notify(os.ErrClosed), mpi.Finalize(), harness.Second(comm.FromFortran(0)),
		} {
			fmt.Println(when, errors.Is(err, errhandler.ErrNotRunning), mpi.Running())
		}
	}
	try("before")
	mpi.Run(func(context.Context, *comm.Comm) error { return nil })
	try("after")
	fmt.Println("again", errors.Is(mpi.Init(), errhandler.ErrNotRunning))
})

func TestCallsWhileNotRunning(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, outOfTime, "MPIGUARD_ERRHANDLER=return").Succeeds().Times(8, "before true false").Times(8, "after true false").Says("again true")
	harness.Launch(t, 1, outOfTime).Exits(1).Says(`mpiguard: rank 0 .*Barrier on "world": MPI is not running`)
}

var manyInits = harness.Define(func() {
	fmt.Println("refused", errors.Is(mpi.Init(mpi.WithParam("check", "maybe")), errhandler.ErrArg), mpi.Running())
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { harness.Must(mpi.Init()); _ = mpi.Wtime() })
	}
	wg.Wait()
	var order []int
	for i := range 3 {
		mpi.OnFinalize(func() error { order = append(order, i); return mpi.World().Barrier() })
	}
	wg.Go(func() { harness.Must(mpi.Finalize()) })
	wg.Wait()
	fmt.Println("hooks", order)
})

func TestInitAndFinalizeFromAnyGoroutine(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, manyInits).Succeeds().Times(2, "refused true false").Times(2, `hooks \[2 1 0\]`)
}

var failingHook = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 1 {
		mpi.OnFinalize(func() error { return errors.New("cannot flush") })
	}
	return nil
})

var stillReceiving = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	go func() { _, _ = comm.Recv(world, []int{0}, 0, 5) }()
	time.Sleep(200 * time.Millisecond)
	return nil
})

func TestFinalizeFails(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, failingHook).Exits(1).Says("rank 1 .*cannot flush")
	harness.Launch(t, 1, stillReceiving).Exits(1).Says(`object busy: .*Recv from 0, tag 5 on "world"`)
}

var leaky = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Get(world.Dup())                                 // at: dup
	harness.Get(file.Open(world, os.DevNull, file.ReadOnly)) // at: open
	harness.Must(harness.Third(win.Allocate[int](world, 1))) // at: allocate
	harness.Get(comm.Irecv(world, make([]int, 1), 0, 1))     // at: unmatched
	locked, _ := harness.AllocateWindow[int](world, 1)
	if world.Rank() == 0 {
		harness.Must(errors.Join(locked.Lock(win.LockExclusive, 1), win.Put(locked, []int{1}, 1, 0)))
		harness.Get(comm.Isend(world, make([]byte, 1<<20), 1, 9))
	}
	for range 3 {
		if world.Rank() == 0 {
			harness.Get(comm.Irecv(world, make([]byte, 1<<20), 1, 2)) // at: dropped
		}
	}
	runtime.GC()
	runtime.GC()
	var fresh [][]byte
	for range 16 {
		fresh = append(fresh, make([]byte, 1<<20))
	}
	harness.Must(world.Barrier())
	for range 3 {
		if world.Rank() == 1 {
			harness.Must(comm.Send(world, []byte(strings.Repeat("x", 1<<20)), 0, 2))
		}
	}
	harness.Must(world.Barrier())
	for _, buf := range fresh {
		if strings.Contains(string(buf), "x") {
			return errors.New("a dropped request wrote to memory that was reused")
		}
	}
	return nil
})

// Marks: short, race.
func TestLeaksAreSafeAndListed(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, leaky).Exits(0).Says(
		`rank 0 .*leak: the communicator .*`+harness.Place("dup"), `leak: the file .*`+harness.Place("open"), `leak: the window .*`+harness.Place("allocate"),
		`leak: Irecv .*`+harness.Place("unmatched"), `leak: Irecv .*`+harness.Place("dropped")+`.*3 times`, `rank 1 .*leak: a message from 0 on "world"`)
}

func TestClockAndNames(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, _ *comm.Comm) {
		before := mpi.Wtime()
		time.Sleep(10 * time.Millisecond)
		assert.GreaterOrEqual(t, mpi.Wtime()-before, 0.009)
		assert.Positive(t, mpi.Wtick())
		assert.Equal(t, harness.Get(os.Hostname()), mpi.ProcessorName())
		require.Regexp(t, `^\d+\.\d+`, mpi.Library().Version)
		assert.Equal(t, "MPI_THREAD_MULTIPLE", mpi.Library().ThreadLevel)
		assert.Equal(t, []int{0, 1}, []int{mpi.Self().Rank(), mpi.Self().Size()})
	})
}
