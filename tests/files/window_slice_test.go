package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

var createsInHalves = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	half := harness.Get(world.Split(world.Rank()%2, 0))
	for range 10 {
		harness.Must(world.Barrier())
		mine := make([]int, 3)
		w := harness.Get(win.Create(half, mine))
		harness.Must(w.LockAll())
		harness.Get(win.FetchAndOp(w, world.Rank()%2+1, 0, 0, comm.Sum))
		harness.Get(win.CompareAndSwap(w, 0, 5, 0, 1))
		harness.Must(errors.Join(win.Accumulate(w, []int{half.Rank()}, 0, 2, comm.Max), w.UnlockAll(), half.Barrier(), w.Free()))
		if want := []int{2 * (world.Rank() + 1), 5, 1}; half.Rank() == 0 && !slices.Equal(want, mine) {
			return fmt.Errorf("the window holds %v, and not %v", mine, want)
		}
	}
	return half.Free()
})

// Open MPI 4 would give the windows of both halves one file.
//
// Marks: race.
func TestWindowsOverSlicesOfTwoHalvesAtOnce(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 4, harness.Uncured(createsInHalves)).Succeeds()
}

// combineInEveryWay gives a rank's own part and its neighbour's every operation, and lists what each has found and left.
func combineInEveryWay[T comm.Elem](c *comm.Comm, w *win.Win, small, large T) (outcomes []string) {
	harness.Must(w.SetErrhandler(errhandler.Return))
	_, next := harness.Neighbours(c)
	for _, target := range []int{c.Rank(), next} {
		harness.Must(w.Lock(win.LockShared, target))
		note := func(what any, old T, err error) {
			cells := make([]T, 3)
			harness.Must(errors.Join(w.Flush(target), win.Get(w, cells, target, 0), w.Flush(target)))
			outcomes = append(outcomes, fmt.Sprint(target, " ", what, " ", old, err != nil, cells))
			harness.Must(errors.Join(win.Put(w, []T{small, large, small}, target, 0), w.Flush(target)))
		}
		note("at first", small, nil)
		for _, op := range []comm.Op{
			comm.Sum, comm.Prod, comm.Min, comm.Max, comm.LogicalAnd, comm.LogicalOr, comm.LogicalXor, comm.BitAnd, comm.BitOr, comm.BitXor, comm.Replace,
		} {
			old, err := win.FetchAndOp(w, small, target, 1, op)
			note(op, old, err)
			note(op, small, win.Accumulate(w, []T{small, large}, target, 1, op))
		}
		for _, expected := range []T{small, large} {
			old, err := win.CompareAndSwap(w, expected, small, target, 1)
			note("swap", old, err)
		}
		harness.Must(errors.Join(w.Unlock(target), c.Barrier()))
	}
	harness.Must(w.Free())
	return outcomes
}

func compareFlavors[T comm.Elem](t *testing.T, c *comm.Comm, small, large T) {
	allocated, _ := harness.AllocateWindow[T](c, 3)
	want := combineInEveryWay(c, allocated, small, large)
	assert.Equal(t, want, combineInEveryWay(c, harness.Get(win.Create(c, make([]T, 3))), small, large), "%T", small)
}

// A library may serve a slice with other code than its own memory.
//
// Marks: short, race.
func TestWindowOverASliceCombinesLikeAnyOther(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		compareFlavors[uint8](t, world, 3, 200)
		compareFlavors[int16](t, world, 3, -200)
		compareFlavors[uint32](t, world, 3, 1<<31+4)
		compareFlavors[int64](t, world, 3, -1<<40)
		compareFlavors[uint64](t, world, 3, 1<<63+4)
		compareFlavors[float32](t, world, 0.5, -8)
		compareFlavors[complex128](t, world, 1i, 2+3i)
		countBySwaps[int32](t, world)
		countBySwaps[int64](t, world)
	})
}

// countBySwaps has an element's own rank and another one count in it at once.
func countBySwaps[T int32 | int64](t *testing.T, c *comm.Comm) {
	const rounds = 100
	mine := make([]T, 1)
	w := harness.Get(win.Create(c, mine))
	require.NoError(t, errors.Join(w.LockAll(), c.Barrier()))
	for done, seen := 0, T(0); done < rounds; {
		old := harness.Get(win.CompareAndSwap(w, seen, seen+1, 0, 0))
		done, seen = done+harness.Truth[int](old == seen), old
	}
	require.NoError(t, errors.Join(w.UnlockAll(), c.Barrier(), w.Free()))
	assert.Equal(t, []T{2 * rounds * harness.Truth[T](c.Rank() == 0)}, mine)
}
