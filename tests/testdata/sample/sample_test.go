package sample

import (
	"os"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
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
