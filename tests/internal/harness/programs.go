package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

// Hello prints each rank's number and the size of the job.
var Hello = DefineRun(func(_ context.Context, world *comm.Comm) error {
	fmt.Printf("hello from %d of %d\n", world.Rank(), world.Size())
	return nil
})

// ShowsSettings prints each rank's settings and their sources.
var ShowsSettings = DefineRun(func(_ context.Context, world *comm.Comm) error {
	for _, p := range mpi.Params() {
		fmt.Printf("%d: %s=%s from %s\n", world.Rank(), p.Name, p.Value, p.Source)
	}
	return nil
}, mpi.WithParam(" Poll-Interval", "5 MS"))

// StartsChildren has rank 1 start a process that stays, and a job of one rank.
var StartsChildren = DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 1 {
		Must(exec.Command("sleep", "600").Start())
		child := exec.Command(Hello[0], Hello[1:]...)
		child.Env = mpi.Environ()
		fmt.Printf("the child says %s", Get(child.Output()))
	}
	return world.Barrier()
})

// StopsCleanly ends by an event. Rank 0 notifies and leaves, 1 computes, 2 sleeps, and 3 is blocked in MPI.
var StopsCleanly = Define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action {
		if mpi.World().Rank() == 3 {
			Must(comm.Send(mpi.World(), []int{}, 3, 0))
		}
		return mpi.Stop
	})
	var job context.Context
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		job = ctx
		switch world.Rank() {
		case 0:
			return mpi.Notify(fmt.Errorf("step 9: %w", ErrDiverged))
		case 1:
			for ctx.Err() == nil {
				runtime.KeepAlive(ctx)
			}
		case 2:
			<-ctx.Done()
		case 3:
			return Second(comm.Recv(world, []int{}, 3, 0))
		}
		return nil
	})
	fmt.Println("stopped by", context.Cause(job), errors.Is(context.Cause(job), ErrDiverged))
})

// SavesOnASignal winds down on any signal, and then takes as long to save as it is told. It may lose a rank first.
var SavesOnASignal = Define(func() {
	var signalled atomic.Bool
	mpi.OnEvent(func(e mpi.Event) mpi.Action {
		fmt.Println("attempt", AttemptNumber(), "has", e.Err)
		signalled.Store(true)
		return mpi.WindDown
	})
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		Ready(world)
		for !Get(mpi.WindingDown(world)) {
			time.Sleep(20 * time.Millisecond)
		}
		// A launcher signals its hosts one by one, so a rank could otherwise end before its own signal came.
		for !signalled.Load() {
			time.Sleep(20 * time.Millisecond)
		}
		if Arg(0) == "dies" && AttemptNumber() == "1" {
			Must(world.Barrier())
			Die()
		}
		save, _ := time.ParseDuration(Arg(0))
		time.Sleep(save)
		fmt.Println("saved")
		return nil
	})
})

// TwoReceivers hangs, with two goroutines of each rank in Recv. With any argument it also has a heartbeat.
var TwoReceivers = DefineRun(func(_ context.Context, world *comm.Comm) error {
	Ready(world)
	if len(os.Args) > 3 {
		go Heartbeat()
	}
	go func() { _, _ = comm.Recv(world, []int{0}, 0, 1) }()      // at: listener
	return Second(comm.Recv(world, []int{0}, 1-world.Rank(), 2)) // at: worker
})
