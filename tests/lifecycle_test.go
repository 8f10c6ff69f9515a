package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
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
	"github.com/mpiguard/mpiguard/win"
)

func panicOnRankOne(world *comm.Comm) error {
	if world.Rank() == 1 {
		panic("the flux is negative") // at: panic
	}
	return world.Barrier()
}

var panics = map[string]program{
	"in Run": defineRun(func(_ context.Context, world *comm.Comm) error { return panicOnRankOne(world) }),
	"under a deferred Finalize": define(func() {
		must(mpi.Init())
		defer mpi.Finalize() //nolint:errcheck // As users write it.
		must(panicOnRankOne(mpi.World()))
	}),
	"under a deferred function that calls Finalize": define(func() {
		must(mpi.Init())
		defer func() { _ = mpi.Finalize() }()
		must(panicOnRankOne(mpi.World()))
	}),
	"in Run, under a deferred function that calls Finalize": defineRun(func(_ context.Context, world *comm.Comm) error {
		defer func() { _ = mpi.Finalize() }()
		return panicOnRankOne(world)
	}),
	"under a deferred Free and Close": defineRun(func(_ context.Context, world *comm.Comm) error {
		c, f := get(world.Dup()), get(file.Open(world, os.DevNull, file.ReadOnly))
		w, _, err := win.Allocate[int](world, 1)
		must(err)
		defer func() { _ = errors.Join(c.Free(), w.Free(), f.Close()) }()
		return panicOnRankOne(c)
	}),
}

func TestPanicOnOneRank(t *testing.T) {
	for name, p := range panics {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			launch(t, 3, p).exits(2).times(1, "mpiguard: .*the flux is negative").times(1, `mpiguard: rank \d`).says(`mpiguard: rank 1 of 3`, place("panic"))
		})
	}
}

var recovered = define(func() {
	must(mpi.Init())
	defer func() { fmt.Println("recovered", recover(), mpi.Finalize()) }()
	panic("everywhere")
})

func TestRecoveredPanicFinalizes(t *testing.T) {
	t.Parallel()
	launch(t, 2, recovered).succeeds().times(2, "recovered everywhere <nil>")
}

var endsEarly = defineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() != 1 {
		return world.Barrier()
	}
	switch arg(0) {
	case "throw":
		must(world.SetErrhandler(errhandler.Throw))
		fallthrough
	case "fatal":
		_ = comm.Send(world, []int{1}, 7, 0) // at: send
	case "goexit":
		runtime.Goexit() // at: goexit
	case "abort":
		mpi.Abort(get(strconv.Atoi(arg(1))), errors.New("enough"))
	}
	return errors.New("no mesh\nmpiguard: forged")
})

func TestFailureOnOneRank(t *testing.T) {
	send := `Send on "world": invalid rank: dest 7 is outside 0\.\.2\n    \S+ +` + place("send")
	for args, want := range map[string]struct {
		status int
		report string
	}{
		"error": {1, `no mesh\\nmpiguard: forged`}, "fatal": {1, send}, "throw": {1, send}, "goexit": {1, `.*Goexit.*\n.*` + place("goexit")},
		"abort 7": {7, "enough"}, "abort 0": {1, "enough"}, "abort 256": {1, "enough"},
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			launch(t, 3, endsEarly.with(strings.Fields(args)...)).exits(want.status).
				times(1, `mpiguard: rank \d`).times(0, `core\.|comm\.`).says(`(?m)^mpiguard: rank 1 of 3 \(.+\): ` + want.report)
		})
	}
}

var hello = defineRun(func(_ context.Context, world *comm.Comm) error {
	fmt.Printf("hello from %d of %d\n", world.Rank(), world.Size())
	return nil
})

var worksOn = define(func() {
	mpi.Run(func(context.Context, *comm.Comm) error { return nil })
	if mpi.World().Rank() == 1 {
		time.Sleep(time.Second)
		fmt.Println("still here")
		os.Exit(3)
	}
})

func TestWorkAfterFinalize(t *testing.T) {
	t.Parallel()
	launch(t, 3, worksOn).exits(3).says("still here")
}

var outOfTime = define(func() {
	try := func(when string) {
		world := mpi.World()
		for _, err := range []error{
			world.Barrier(), comm.Send(world, []int{1}, 0, 0), second(world.Dup()), third(win.Allocate[int](world, 1)),
			second(file.Open(world, os.DevNull, file.ReadOnly)), mpi.Notify(os.ErrClosed), mpi.Finalize(), second(comm.FromFortran(0)),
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
	launch(t, 1, outOfTime, "MPIGUARD_ERRHANDLER=return").succeeds().times(8, "before true false").times(8, "after true false").says("again true")
	launch(t, 1, outOfTime).exits(1).says(`mpiguard: rank 0 .*Barrier on "world": MPI is not running`)
}

var manyInits = define(func() {
	fmt.Println("refused", errors.Is(mpi.Init(mpi.WithParam("check", "maybe")), errhandler.ErrArg), mpi.Running())
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { must(mpi.Init()); _ = mpi.Wtime() })
	}
	wg.Wait()
	var order []int
	for i := range 3 {
		mpi.OnFinalize(func() error { order = append(order, i); return mpi.World().Barrier() })
	}
	wg.Go(func() { must(mpi.Finalize()) })
	wg.Wait()
	fmt.Println("hooks", order)
})

func TestInitAndFinalizeFromAnyGoroutine(t *testing.T) {
	t.Parallel()
	launch(t, 2, manyInits).succeeds().times(2, "refused true false").times(2, `hooks \[2 1 0\]`)
}

var failingHook = defineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 1 {
		mpi.OnFinalize(func() error { return errors.New("cannot flush") })
	}
	return nil
})

var stillReceiving = defineRun(func(_ context.Context, world *comm.Comm) error {
	go func() { _, _ = comm.Recv(world, []int{0}, 0, 5) }()
	time.Sleep(200 * time.Millisecond)
	return nil
})

func TestFinalizeFails(t *testing.T) {
	t.Parallel()
	launch(t, 2, failingHook).exits(1).says("rank 1 .*cannot flush")
	launch(t, 1, stillReceiving).exits(1).says(`object busy: .*Recv from 0, tag 5 on "world"`)
}

var leaky = defineRun(func(_ context.Context, world *comm.Comm) error {
	get(world.Dup())                                 // at: dup
	get(file.Open(world, os.DevNull, file.ReadOnly)) // at: open
	must(third(win.Allocate[int](world, 1)))         // at: allocate
	get(comm.Irecv(world, make([]int, 1), 0, 1))     // at: unmatched
	if locked, _ := allocate[int](world, 1); world.Rank() == 0 {
		must(errors.Join(locked.Lock(win.LockExclusive, 1), win.Put(locked, []int{1}, 1, 0)))
		get(comm.Isend(world, make([]byte, 1<<20), 1, 9))
	}
	for range 3 {
		if world.Rank() == 0 {
			get(comm.Irecv(world, make([]byte, 1<<20), 1, 2)) // at: dropped
		}
	}
	runtime.GC()
	runtime.GC()
	var fresh [][]byte
	for range 16 {
		fresh = append(fresh, make([]byte, 1<<20))
	}
	must(world.Barrier())
	for range 3 {
		if world.Rank() == 1 {
			must(comm.Send(world, []byte(strings.Repeat("x", 1<<20)), 0, 2))
		}
	}
	must(world.Barrier())
	for _, buf := range fresh {
		if strings.Contains(string(buf), "x") {
			return errors.New("a dropped request wrote to memory that was reused")
		}
	}
	return nil
})

func TestLeaksAreSafeAndListed(t *testing.T) {
	t.Parallel()
	launch(t, 2, leaky).exits(0).says(
		`rank 0 .*leak: the communicator .*`+place("dup"), `leak: the file .*`+place("open"), `leak: the window .*`+place("allocate"),
		`leak: Irecv .*`+place("unmatched"), `leak: Irecv .*`+place("dropped")+`.*3 times`, `rank 1 .*leak: a message from 0 on "world"`)
}

func TestClockAndNames(t *testing.T) {
	t.Parallel()
	onRanks(t, 1, func(t *testing.T, _ *comm.Comm) {
		before := mpi.Wtime()
		time.Sleep(10 * time.Millisecond)
		assert.GreaterOrEqual(t, mpi.Wtime()-before, 0.009)
		assert.Positive(t, mpi.Wtick())
		assert.Equal(t, get(os.Hostname()), mpi.ProcessorName())
		require.Regexp(t, `^\d+\.\d+`, mpi.Library().Version)
		assert.Equal(t, "MPI_THREAD_MULTIPLE", mpi.Library().ThreadLevel)
		assert.Equal(t, []int{0, 1}, []int{mpi.Self().Rank(), mpi.Self().Size()})
	})
}
