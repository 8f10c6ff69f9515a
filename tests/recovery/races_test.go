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

// In losesAParent, rank 1 dies in an agreement after it has passed on the vote of rank 3, its child in the library's tree.
// Rank 3 hears of that at once, and turns to rank 0. That one hears late, when the last vote has come, from rank 2.
var losesAParent = harness.Define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Handled })
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		harness.Must(world.SetErrhandler(errhandler.Return))
		harness.Get(ulfm.Agree(world, true)) // A barrier would fail on a rank that is still in it at the death.
		if harness.Arg(0) == "Finalize" {
			return os.Setenv("PAUSE_IN", map[int]string{0: "news", 1: "death in finalize", 2: "finalize"}[world.Rank()])
		}
		switch world.Rank() {
		case 0:
			harness.Must(os.Setenv("PAUSE_IN", "news"))
		case 1:
			time.AfterFunc(100*time.Millisecond, harness.Die)
		case 2:
			for len(harness.Get(ulfm.Failed(world))) == 0 {
				_, _, _ = comm.Iprobe[int](world, 2, 0) // The library takes the news in when it is polled.
				time.Sleep(time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond)
		}
		if harness.Arg(0) == "Agree" {
			all, err := ulfm.Agree(world, world.Rank() != 3)
			fmt.Printf("rank %d has agreed on %t, with a death: %t\n", world.Rank(), all, errors.Is(err, errhandler.ErrProcFailed))
			return nil
		}
		survivors := harness.Get(ulfm.Shrink(world))
		fmt.Printf("rank %d is one of %d\n", world.Rank(), survivors.Size())
		return survivors.Free()
	})
	fmt.Println("past Finalize")
})

func TestAnAgreementAnswersARankWhoseParentHasDied(t *testing.T) {
	paused := withPauses(t)
	for call, line := range map[string]string{
		"Agree": "rank 3 has agreed on false, with a death: true", "Shrink": "rank 3 is one of", "Finalize": "(?s)(past Finalize.*){3}",
	} {
		for _, ranks := range []int{4, 6} {
			t.Run(fmt.Sprint(call, " on ", ranks), func(t *testing.T) {
				t.Parallel()
				harness.Launch(t, ranks, paused(losesAParent.With(call))).Exits(0).Says(line)
			})
		}
	}
}
