package sample

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

// meet makes its call so deep that a report's stack would not reach its caller.
func meet(c *comm.Comm, depth int) error {
	if depth > 0 {
		return meet(c, depth-1)
	}
	return c.Barrier()
}

func first(err, _ error) error { return err }

func TestSweepSecondCaller(t *testing.T) {
	mpitest.Sweep(t, 1, func(_ context.Context, world *comm.Comm) error {
		return first(meet(world, 70), meet(world, 70))
	})
}

func TestSweepOwnCheck(t *testing.T) {
	mpitest.Sweep(t, 1, func(_ context.Context, world *comm.Comm) error {
		sums := []int{0, 0}
		_ = comm.Allreduce(world, []int{1}, sums[:1], comm.Sum)
		if err := comm.Allreduce(world, []int{1}, sums[1:], comm.Sum); err != nil {
			log.Print(err)
		}
		if sums[0] != 1 {
			return errors.New("the first sum is wrong")
		}
		if sums[1] != 1 {
			log.Fatal("the second sum is wrong")
		}
		return nil
	})
}

func resumes(t *testing.T) func(context.Context, *comm.Comm) error {
	return func(_ context.Context, world *comm.Comm) error {
		path := mpitest.TempDir(t) + "/state"
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		return checkpoint.Save(world, path)
	}
}

func TestSweepResumes(t *testing.T) { mpitest.Sweep(t, 1, resumes(t)) }

func TestSweepStartsAfresh(t *testing.T) {
	_ = os.Remove(mpitest.TempDir(t) + "/state")
	mpitest.Sweep(t, 1, resumes(t))
}

// terse leaves its cause out of its text.
type terse struct{ error }

func (terse) Error() string   { return "no luck" }
func (e terse) Unwrap() error { return e.error }

func TestSweepWaysToReport(t *testing.T) {
	mpitest.Sweep(t, 1, func(_ context.Context, world *comm.Comm) error {
		if err := world.Barrier(); err != nil {
			return errors.Join(os.ErrClosed, terse{err})
		}
		if err := world.Barrier(); err != nil {
			mpi.Abort(7, fmt.Errorf("meeting: %v", err))
		}
		if err := world.Barrier(); err != nil {
			t.Fatalf("meeting:\n%v\nso there", err)
		}
		if err := world.Barrier(); err != nil {
			panic(err)
		}
		return nil
	})
}

func TestIdleFault(t *testing.T) {
	mpitest.Config{Inject: "call=Barrier do=ErrIO; do=ErrQuota"}.Run(t, 1, func(_ *testing.T, world *comm.Comm) {
		_ = world.SetErrhandler(errhandler.Return)
		_ = world.Barrier()
	})
}
