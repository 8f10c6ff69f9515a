package recovery

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

var sumsFiveTimes = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	for step := range 5 {
		harness.Must(comm.Allreduce(world, []int{1}, []int{0}, comm.Sum)) // at: sum
		fmt.Printf("rank %d has summed %d times.\n", world.Rank(), step+1)
	}
	return nil
})

// Marks: long, logic.
func TestInjectedFaults(t *testing.T) {
	for fault, want := range map[string]struct {
		status int
		says   []string
	}{
		"rank=1 call=Allreduce nth=3 do=ErrIO":         {1, []string{`rank 1 .*Allreduce on "world": input/output error: injected by .*\n.*` + harness.Place("sum")}},
		"Rank = 1, call=MPI_ALLREDUCE nth=3 do=panic;": {2, []string{`rank 1 .*panic: Allreduce: injected(?s:.*)` + harness.Place("sum")}},
		"rank=1 nth=3 do=hang":                         {3, []string{`hang in Allreduce, injected`, `(?m)^ +rank 1 .*` + harness.Place("sum")}},
		"rank=1 call=allreduce nth=3 do=kill":          {-1, []string{`rank 1 .*kill in Allreduce, injected`}},
		"rank=1 call=Init do=ErrNoMem":                 {1, []string{`Init: rank 1: out of memory: injected`}},
		"rank=2 call=Finalize do=ErrIntern":            {1, []string{`rank 2 .*Finalize: .*injected`}},
		"rank=1 call=Allredue do=kill":                 {1, []string{`inject .*no call "Allredue"`}},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			timeout := map[int]string{3: "1s"}[want.status]
			ended := harness.Launch(t, 3, sumsFiveTimes, "MPIGUARD_INJECT="+fault, "MPIGUARD_HANG_TIMEOUT="+timeout).Fails().Says(want.says...)
			if want.status > 0 {
				ended.Exits(want.status)
			}
			if want.status != 1 {
				ended.Says("rank 1 has summed 2").Times(0, "rank 1 has summed 3")
			}
		})
	}
}

func TestFaultsThatNeverFire(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 3, sumsFiveTimes, "MPIGUARD_INJECT=call=Allreduce nth=6 do=kill; rank=3 do=kill; rank=1 attempt=2 do=kill").Exits(0).Times(3, "never fired")
	harness.Launch(t, 1, sumsFiveTimes, "MPIGUARD_INJECT=do=kill", "MPIGUARD_RUN=A.2").Succeeds()
}

// Where a real failure on one rank is a failure on all, so is an injected one.
func TestInjectedFailuresAreShared(t *testing.T) {
	t.Parallel()
	var faults string
	for _, call := range []string{"Open", "WriteAtAll", "Close", "Save", "Allocate", "grid.New", "BcastValue", "AlltoallAlloc", "AllreduceFunc", "Send", "Wait", "Exchange"} {
		faults += "rank=1 do=ErrQuota call=" + call + ";"
	}
	mpitest.Config{Inject: faults}.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		c, heard := harness.Listen(world)
		path := mpitest.TempDir(t) + "/data"
		twice := func(call func() error) {
			t.Helper()
			err := call()
			assert.ErrorIs(t, err, errhandler.ErrQuota)
			assert.ErrorContains(t, err, "injected")
			require.NoError(t, call())
		}
		var f *file.File
		var w *win.Win
		var g *grid.Grid
		twice(func() (err error) { f, err = file.Open(c, path, file.Create|file.WriteOnly); return err })
		twice(func() error { return harness.Second(file.WriteAtAll(f, []byte{1}, int64(c.Rank()))) })
		assert.ErrorIs(t, f.Close(), errhandler.ErrQuota)
		twice(func() error { return checkpoint.Save(c, path) })
		twice(func() (err error) { w, _, err = win.Allocate[int](c, 1); return err })
		twice(func() (err error) { g, err = grid.New(c, []int{9}, nil); return err })
		twice(func() error { return comm.BcastValue(c, new("text"), 0) })
		twice(func() error { return harness.Second(comm.AlltoallAlloc(c, make([][]int, 3))) })
		twice(func() error { return comm.AllreduceFunc(c, []int{1}, []int{0}, func(a, b int) int { return a + b }) })
		assert.Len(t, *heard, 5, "the communicator's handler has heard of each that was its own")

		field := harness.Get(grid.NewField[int](g, grid.Stencil{Width: 1}))
		if c.Rank() == 1 {
			twice(func() error { return comm.Send(c, []int{1}, comm.ProcNull, 0) })
			twice(func() error {
				return harness.Second(harness.Get(comm.Isend(c, []int{1}, comm.ProcNull, 0)).Wait(context.Background()))
			})
			twice(func() error { return field.Exchange(context.Background()) })
		} else {
			require.NoError(t, field.Exchange(context.Background()))
		}
		require.NoError(t, errors.Join(w.Free(), g.Free(), c.Free()))
	})
}

func TestConfigExpectsInjectedDeaths(t *testing.T) {
	t.Parallel()
	mpitest.Config{ULFM: true, Inject: "rank=0 call=Barrier do=kill; rank=2 call=Barrier nth=2 do=panic"}.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		var sizes []int
		require.NoError(t, ulfm.Run(context.Background(), world, func(_ context.Context, c *comm.Comm) error {
			sizes = append(sizes, c.Size())
			return c.Barrier()
		}))
		assert.Equal(t, []int{4, 3, 2}, sizes)
	})
	mpitest.Config{ULFM: true, Inject: "rank=1 call=Barrier do=kill"}.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		require.NoError(t, world.SetErrhandler(errhandler.Return))
		assert.ErrorIs(t, world.Barrier(), errhandler.ErrProcFailed)
	})
}
