//go:build full

package endings

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// With more ranks than the tree's fan-out, rank 1 passes messages on for rank 2.
var deepTree = harness.Define(func() {
	mpi.OnEvent(func(e mpi.Event) mpi.Action { return mpi.Stop })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		harness.Ready(world)
		if world.Rank() == 0 {
			for !harness.Exists(harness.Arg(0)) {
				time.Sleep(20 * time.Millisecond)
			}
			harness.Must(mpi.Notify(harness.ErrDiverged))
		}
		<-ctx.Done()
		fmt.Printf("rank %d has heard.\n", world.Rank())
		return nil
	})
})

// Marks: alone.
func TestEventsGoAroundAStoppedRank(t *testing.T) {
	const ranks = 34
	flag := t.TempDir() + "/go"
	j := harness.Start(t, ranks, deepTree.With(flag))
	for rank := range ranks {
		j.PID(rank)
	}
	j.Signal(1, syscall.SIGSTOP)
	harness.Touch(t, flag)
	j.Await(`rank 2 has heard`)
	j.Signal(1, syscall.SIGCONT)
	j.Wait().Succeeds().Times(ranks, "has heard")
}

func TestOtherVendorsLauncher(t *testing.T) {
	t.Setenv("MPITEST_LAUNCHER", map[bool]string{true: "mpirun.mpich", false: "mpirun.openmpi"}[harness.IsOpenMPI()])
	harness.Launch(t, 2, harness.Hello).Fails().Times(0, "hello").Says(`mpiguard: rank \d of 2 .*Init: .*uses ` + mpi.Library().Vendor + `.*launcher, (MPICH|Open MPI)'s`)
}

func TestExitIsToldOnAHostWithoutAShell(t *testing.T) {
	t.Parallel()
	hidden := harness.SkipsFinalize.With("exit 0", "1").Flagged("unshare", "--mount", "bash", "-c", `mount --bind /dev/null /bin/sh && exec "$@"`, "rank")
	harness.Launch(t, 3, hidden).Fails().Says("mpiguard: rank 1 of 3 .*without Finalize")
}
