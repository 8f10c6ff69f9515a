package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
)

// PanicOnRankOne panics on that rank, while the others wait for it.
func PanicOnRankOne(world *comm.Comm) error {
	if world.Rank() == 1 {
		panic("the flux is negative") // at: panic
	}
	return world.Barrier()
}

// EndsEarly has rank 1 end in the way that the first argument names.
var EndsEarly = DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() != 1 {
		return world.Barrier()
	}
	switch Arg(0) {
	case "throw":
		Must(world.SetErrhandler(errhandler.Throw))
		fallthrough
	case "fatal":
		_ = comm.Send(world, []int{1}, 7, 0) // at: send
	case "goexit":
		runtime.Goexit() // at: goexit
	case "abort":
		mpi.Abort(Get(strconv.Atoi(Arg(1))), errors.New("enough"))
	}
	return errors.New("no mesh\nmpiguard: forged")
})

// SkipsFinalize has the ranks of the second argument leave without Finalize, in the way that the first names.
var SkipsFinalize = Define(func() {
	Must(mpi.Init())
	world := mpi.World()
	Must(world.Barrier())
	if Among(Arg(1), world.Rank()) {
		switch Arg(0) {
		case "return":
			return
		case "exit 0":
			os.Exit(0)
		case "exit 3":
			os.Exit(3)
		}
	}
	Must(world.Barrier())
	Must(mpi.Finalize())
})

// FailsInRun has the ranks of the second argument fail inside ulfm.Run, in the way that the first names.
var FailsInRun = DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if Arg(1) == "in turn" && c.Rank() == 0 || Among(Arg(1), world.Rank()) {
			FailBy(Arg(0), c)
		}
		return c.Barrier()
	})
})

// AbortsAlone has rank 1 fail as it is told. Rank 0 computes, 3 is in Finalize, and the others wait in MPI.
var AbortsAlone = DefineRun(func(_ context.Context, world *comm.Comm) error {
	Ready(world)
	switch world.Rank() {
	case 0:
		time.Sleep(time.Hour)
	case 1:
		time.Sleep(500 * time.Millisecond)
		FailBy(Arg(0), world)
	case 3:
		return nil
	}
	return Receive(world, 0, 0)
})

// FailsOnce has rank 1 end the first attempt as it is told.
var FailsOnce = Define(func() {
	if Arg(0) == "slow" {
		mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Handled })
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		if world.Rank() == 0 && Arg(0) == "input" {
			fmt.Printf("attempt %s has read %d bytes.\n", AttemptNumber(), len(Get(io.ReadAll(os.Stdin))))
		}
		Ready(world)
		Must(world.Barrier())
		if world.Rank() == 1 && AttemptNumber() == "1" {
			switch Arg(0) {
			case "log":
				log.Print("a bad input")
				time.Sleep(500 * time.Millisecond) // MPICH's launcher, woken by output, could collect the rank before its sentinel looks.
				os.Exit(1)
			case "wait", "slow":
				time.Sleep(time.Hour)
			case "long":
				time.Sleep(7 * time.Second)
			case "input":
			case "error":
				return ErrDiverged
			default:
				FailBy(Arg(0), world)
			}
		}
		Must(world.Barrier())
		fmt.Println("finished in attempt", AttemptNumber())
		return nil
	})
})
