package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// withPauses returns a mode with ULFM and testdata/pause.c.
func withPauses(t *testing.T) func(harness.Program) harness.Program {
	harness.NeedULFM(t)
	preload := "LD_PRELOAD=" + harness.Compile(t, "mpicc", "gcc", "-shared", "-fPIC", "testdata/pause.c")
	return func(p harness.Program) harness.Program {
		return harness.Tolerant(p.Flagged("env", "PAUSE_IN=", preload))
	}
}

// In interruptedBeforeTheWait, rank 0 is on its way into a wait when a goroutine takes in a revocation or a death.
var interruptedBeforeTheWait = harness.Define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Handled })
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		c := harness.Get(world.Dup())
		harness.Must(c.SetErrhandler(errhandler.Return))
		if c.Rank() == 1 && harness.Arg(0) == "death" {
			time.Sleep(50 * time.Millisecond)
			harness.Die()
		}
		if c.Rank() == 0 {
			if harness.Arg(0) == "revocation" {
				time.AfterFunc(50*time.Millisecond, func() { _ = ulfm.Revoke(c) })
			}
			harness.Must(os.Setenv("PAUSE_IN", harness.Arg(1)))
			err := c.Barrier()
			harness.Must(os.Setenv("PAUSE_IN", ""))
			fmt.Println("interrupted:", errors.Is(err, errhandler.ErrRevoked) || errors.Is(err, errhandler.ErrProcFailed))
		}
		harness.Must(world.SetErrhandler(errhandler.Return))
		return errors.Join(harness.Get(ulfm.Shrink(world)).Free(), c.Free())
	})
})

func TestNewsBeforeAWaitIsNotMissed(t *testing.T) {
	paused := withPauses(t)
	for _, news := range []string{"revocation", "death"} {
		for _, place := range []string{"check", "wait"} {
			t.Run(news+" in the "+place, func(t *testing.T) {
				t.Parallel()
				harness.Launch(t, 2, paused(interruptedBeforeTheWait.With(news, place))).Exits(0).Says("interrupted: true")
			})
		}
	}
}

// In freesWhileRevoked, rank 0 frees a communicator while one of its goroutines is taking in the revocation.
var freesWhileRevoked = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c := harness.Get(world.Dup())
	if world.Rank() == 1 {
		return errors.Join(harness.Receive(world, 0, 0), ulfm.Revoke(c), c.Free(), harness.Receive(world, 0, 0), world.Barrier())
	}
	harness.Must(os.Setenv("PAUSE_IN", "revocation"))
	polled := make(chan error)
	go func() { polled <- errors.Join(comm.Send(world, []int{0}, 1, 0), world.Barrier()) }()
	time.Sleep(150 * time.Millisecond)
	return errors.Join(c.Free(), comm.Send(world, []int{0}, 1, 0), <-polled)
})

func TestFreeWaitsForARevocationThatIsComingIn(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, withPauses(t)(freesWhileRevoked)).Succeeds()
}
