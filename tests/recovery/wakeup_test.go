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
			harness.Must(os.Setenv("LATE_NOW", "1"))
			err := c.Barrier()
			harness.Must(os.Unsetenv("LATE_NOW"))
			fmt.Println("interrupted:", errors.Is(err, errhandler.ErrRevoked) || errors.Is(err, errhandler.ErrProcFailed))
		}
		harness.Must(world.SetErrhandler(errhandler.Return))
		return errors.Join(harness.Get(ulfm.Shrink(world)).Free(), c.Free())
	})
})

func TestNewsBeforeAWaitIsNotMissed(t *testing.T) {
	harness.NeedULFM(t)
	preload := "LD_PRELOAD=" + harness.Compile(t, "mpicc", "gcc", "-shared", "-fPIC", "testdata/late_wait.c")
	for _, news := range []string{"revocation", "death"} {
		for _, place := range []string{"check", "wait"} {
			t.Run(news+" in the "+place, func(t *testing.T) {
				t.Parallel()
				harness.Launch(t, 2, harness.Tolerant(interruptedBeforeTheWait.With(news).Flagged("env", preload, "LATE_IN="+place))).Exits(0).Says("interrupted: true")
			})
		}
	}
}
