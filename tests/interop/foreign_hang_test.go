package interop

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// inC makes a communicator from C.
func inC(name string, parent f2c.Fint, color, key int) f2c.Fint {
	return f2c.Fint(foreign.Do(name, parent, color, key))
}

var loopsInC = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c, other := inC("Dup", harness.Get(world.Fortran()), 0, 0), 1-world.Rank()
	for _, step := range []func(){
		func() { foreign.Do("Allreduce", c, 0, 1) },
		func() { foreign.Do("Sendrecv", c, other, other) },
		func() {
			foreign.Do("Send", c, other, 0)
			foreign.Do("Send", c, other, 0)
			foreign.Do("Testall", c, other, other)
		},
	} {
		for range 25 {
			time.Sleep(100 * time.Millisecond)
			step()
		}
	}
	return nil
})

var pollsInC = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	foreign.Do("Testall", harness.Get(world.Fortran()), 1-world.Rank(), 1-world.Rank())
	return nil
})

func TestForeignCallsAreProgress(t *testing.T) {
	t.Parallel()
	polling := harness.Start(t, 2, pollsInC, "MPIGUARD_HANG_TIMEOUT=2s")
	harness.Launch(t, 2, loopsInC, "MPIGUARD_HANG_TIMEOUT=2s").Succeeds()
	polling.Wait().Exits(3).Says("in C code")
}

// Each goroutine of rank 0 waits in another call. The communicators count their ranks backwards.
var waitsInC = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	all := harness.Get(world.Fortran())
	var parts [7]f2c.Fint
	for i := range parts {
		parts[i] = inC("Split", all, 0, -world.Rank())
	}
	window := foreign.MakeWin(all)
	if world.Rank() == 2 {
		foreign.Do("Send", parts[2], 2, 0)
	}
	if world.Rank() > 0 {
		time.Sleep(time.Hour)
	}
	foreign.StartThread(parts[0], 0, true, "/")
	var waiting sync.WaitGroup
	waiting.Go(func() { foreign.Do("Ssend", parts[1], 1, 0) })    // at: ssend in C
	waiting.Go(func() { foreign.Do("Waitall", parts[2], 0, 1) })  // at: waitall in C
	waiting.Go(func() { foreign.Do("Probe", parts[3], 0, 0) })    // at: probe in C
	waiting.Go(func() { foreign.Do("Sendrecv", parts[4], 1, 0) }) // at: sendrecv in C
	waiting.Go(func() { foreign.Do("Iallreduce", parts[5], 0, 1) })
	waiting.Go(func() { foreign.Do("Startall", parts[6], 1, 1) })
	waiting.Go(func() { foreign.Fence(window) }) // at: fence in C
	waiting.Wait()
	return nil
})

func TestForeignWaitsAreDescribed(t *testing.T) {
	t.Parallel()
	const on = ` on "MPI_Comm_split in the program's C code", in the program's C code.*`
	const maybe = ` on .* \(unless that part is over\), in the program's C code.*`
	harness.Launch(t, 3, waitsInC, "MPIGUARD_HANG_TIMEOUT=3s").Exits(3).Says(
		`MPI_Recv from 2, tag 7`+on+`a thread in C`,
		`MPI_Ssend to 1, tag 7`+on+harness.Place("ssend in C"),
		`MPI_Waitall for MPI_Irecv from 1, tag 7`+maybe+harness.Place("waitall in C"),
		`MPI_Probe from 2, any tag`+on+harness.Place("probe in C"),
		`MPI_Sendrecv from 2, tag 7`+maybe+harness.Place("sendrecv in C"),
		`MPI_Wait for MPI_Iallreduce on .* \(collective 1\)`,
		`MPI_Waitall for MPI_Recv_init from 1`,
		`MPI_Win_fence on "MPI_Win_allocate in .*`+harness.Place("fence in C"),
	).Times(0, "in C code or")
}

// Rank 1 leaves out its part.
var skipsCallInC = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c, rank := inC("Dup", harness.Get(world.Fortran()), 0, 0), world.Rank()
	previous, next := harness.Neighbours(world)
	switch {
	case harness.Arg(0) == "Free" && rank == 1:
		foreign.FreeWin(foreign.MakeWin(c))
	case harness.Arg(0) == "Free":
		foreign.MakeWin(c)
		foreign.Barrier(c)
	case rank == 1:
	case harness.Arg(0) == "Waitall":
		foreign.Do("Send", c, 2-rank, 0)
		foreign.Do("Waitall", c, 2-rank, 1) // at: skipped waitall
	case harness.Arg(0) == "Sendrecv":
		foreign.Do("Sendrecv", c, next, previous)
		foreign.Do("Sendrecv", c, next, previous)
	default:
		foreign.Do("Allreduce", c, 0, 1) // at: skipped allreduce
	}
	return nil
})

func TestForeignHangsAreProven(t *testing.T) {
	for call, texts := range map[string][]string{
		"Allreduce": {`rank 1 has reached Finalize while rank 0 waits in MPI_Allreduce on "MPI_Comm_dup in`, `ranks 0,2 .*` + harness.Place("skipped allreduce")},
		"Waitall":   {`rank 1 has reached Finalize while rank 0 waits in MPI_Waitall`, `ranks 0,2 .*from 1, .*` + harness.Place("skipped waitall")},
		"Sendrecv":  {`rank 1 has reached Finalize while rank 0 waits in MPI_Sendrecv`},
		"Free":      {`rank 1 is in MPI_Win_free on `, "cycle: 0 waits for 1, 1 waits for 0"},
	} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 3, skipsCallInC.With(call)).Exits(3).Says(texts...).Times(0, "may only be slow")
		})
	}
}

// Ranks 0 and 1 wait for rank 2, which is slow, while rank 3 has done its part and reached Finalize.
var waitsInCForSlowRank = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c := harness.Get(world.Fortran())
	switch world.Rank() {
	case 0:
		fmt.Println("sum", foreign.Do("Waitall", c, 3, 2))
	case 1:
		fmt.Println("got", foreign.Do("Sendrecv", c, 3, 2))
	case 2:
		time.Sleep(4 * time.Second)
		foreign.Do("Send", c, 0, 20)
		foreign.Do("Send", c, 1, 2)
	case 3:
		foreign.Do("Send", c, 0, 30)
		foreign.Do("Recv", c, 1, 0)
	}
	return nil
})

// The thread in C has made no call when its rank's Go code comes to a wait, or to Finalize.
var threadInCSendsLate = harness.Define(func() {
	harness.Must(mpi.Init())
	world := mpi.World()
	c := harness.Get(world.Fortran())
	if world.Rank() == harness.Truth[int](harness.Arg(0) != "its own rank") {
		foreign.StartThread(c, 0, false, harness.Arg(1))
	}
	if world.Rank() == 0 {
		time.AfterFunc(4*time.Second, func() { harness.Must(os.WriteFile(harness.Arg(1), nil, 0o666)) })
		fmt.Println("got", foreign.Do("Recv", c, -1, 0))
	}
	if harness.Arg(0) == "Barrier" {
		foreign.Barrier(c)
	}
	harness.Must(mpi.Finalize())
})

// Marks: long, vendor.
func TestForeignWaitsThatEndAreNotProven(t *testing.T) {
	t.Run("a slow rank", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 4, waitsInCForSlowRank, "MPIGUARD_CHECK=strict").Succeeds().Says("sum 50", "got 202")
	})
	for _, then := range []string{"Barrier", "Finalize", "its own rank"} {
		t.Run("a thread in C, and "+then, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, threadInCSendsLate.With(then, t.TempDir()+"/gate"), "MPIGUARD_CHECK=strict").Succeeds().Says("got 5")
		})
	}
}

var closeInC func()

func closeLibrary() { closeInC() }

func solveAndCloseInC(world *comm.Comm) error {
	c := inC("Dup", harness.Get(world.Fortran()), 0, 0)
	closeInC = func() { foreign.Barrier(c) }
	switch world.Rank() {
	case 0:
		return world.Barrier()
	case 1:
		return failPastArguments(c)
	case 2:
		return failPastLiteral(c)
	case 3:
		return failPastFunction()
	}
	defer foreign.Barrier(c)
	panic(harness.ErrDiverged) // at: panic past C
}

func failPastArguments(c f2c.Fint) error {
	defer foreign.Barrier(c)
	return harness.ErrDiverged // at: return past arguments
}

func failPastLiteral(c f2c.Fint) error {
	defer func() { foreign.Barrier(c) }()
	return harness.ErrDiverged // at: return past literal
}

func failPastFunction() error {
	defer closeLibrary()
	return harness.ErrDiverged // at: return past function
}

var failsPastDeferredC = harness.DefineRun(func(_ context.Context, world *comm.Comm) error { return solveAndCloseInC(world) })

func TestFailurePastADeferredForeignCall(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 5, failsPastDeferredC).Exits(3).Says("can never end", `cycle: 0 waits for \d, \d waits for 0`,
		`rank 1 +in a deferred call, returning from .*`+harness.Place("return past arguments"),
		`rank 2 +in a deferred call, returning from .*`+harness.Place("return past literal"),
		`rank 3 +in a deferred call, returning from .*`+harness.Place("return past function"),
		`rank 4 +in a deferred call, panicking from .*`+harness.Place("panic past C"),
	).Times(4, "in a deferred call")
}
