package sample

import (
	"context"
	"log"
	"os"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

func TestFatal(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		if world.Rank() == 1 {
			t.Fatal("bad value")
		}
		_ = world.Barrier()
	})
}

func TestPanic(t *testing.T) {
	mpitest.Run(t, 1, func(*testing.T, *comm.Comm) { panic("oops") })
}

func TestPasses(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, _ *comm.Comm) { t.Log("first on", Double(1)) })
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) { t.Log("second on", world.Size()) })
	t.Log("afterwards")
}

func TestSubtests(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, _ *comm.Comm) {
		for _, name := range []string{"a", "b"} {
			t.Run(name, func(t *testing.T) { t.Log("in", name) })
		}
	})
}

func TestSkips(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, _ *comm.Comm) { t.Skip("no such device") })
}

func TestHangs(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, _ *comm.Comm) {
		t.Log("process", os.Getpid())
		time.Sleep(time.Hour)
	})
}

func TestSweepFinds(t *testing.T) {
	mpitest.Sweep(t, 2, func(_ context.Context, world *comm.Comm) error {
		if err := world.Barrier(); err != nil {
			return err
		}
		if world.Rank() == 0 {
			_ = comm.Send(world, []int{1}, 1, 0) // It hangs.
			_ = comm.Send(world, []int{1}, comm.ProcNull, 0)
			return nil
		}
		_, err := comm.Recv(world, []int{0}, 0, 0)
		return err
	})
}

func TestSweepPasses(t *testing.T) {
	mpitest.Sweep(t, 2, func(_ context.Context, world *comm.Comm) error {
		if err := world.Barrier(); err != nil {
			log.Fatal(err)
		}
		return checkpoint.Save(world, mpitest.TempDir(t)+"/state")
	})
	t.Log("folder", mpitest.TempDir(t))
}

func TestNoDeath(t *testing.T) {
	mpitest.Config{Inject: "rank=0 call=Barrier do=kill", Timeout: time.Minute}.Run(t, 1, func(*testing.T, *comm.Comm) {})
}
