package tests

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/win"
)

func allocate[T any](c *comm.Comm, n int) (*win.Win, []T) {
	w, memory, err := win.Allocate[T](c, n)
	must(err)
	must(w.SetErrhandler(errhandler.Return))
	return w, memory
}

// checkAccess takes a window in which each rank has as many elements as its number.
func checkAccess[T comm.Elem](t *testing.T, world *comm.Comm, w *win.Win, mine []T, value T) {
	_, next := neighbours(world)
	assert.True(t, slices.Equal(make([]T, world.Rank()), mine))
	theirs, back := slices.Repeat([]T{value}, next), make([]T, next)
	require.NoError(t, errors.Join(w.Fence(), win.Put(w, theirs, next, 0), w.Fence()))
	assert.True(t, slices.Equal(slices.Repeat([]T{value}, world.Rank()), mine), "%v", mine)
	require.NoError(t, errors.Join(w.Lock(win.LockShared, next), win.Get(w, back, next, 0), w.Unlock(next), w.Free()))
	assert.Equal(t, theirs, back)
}

func TestWindowsOfUnequalSizes(t *testing.T) {
	onOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		w, bytes := allocate[byte](world, world.Rank())
		checkAccess(t, world, w, bytes, 7)
		w, numbers, err := win.AllocateShared[complex128](world, world.Rank())
		require.NoError(t, err)
		checkAccess(t, world, w, numbers, 1+2i)
	})
}

func TestWindowOverASlice(t *testing.T) {
	t.Parallel()
	onRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		for skip := range 3 {
			whole := make([]int16, 32)
			mine := whole[8+skip:][:world.Rank()]
			w, err := win.Create(world, mine)
			require.NoError(t, err)
			checkAccess(t, world, w, mine, -1)
			clear(mine)
			assert.Equal(t, make([]int16, 32), whole, "memory outside the slice has changed")
		}
	})
}

var allocatesInHalves = defineRun(func(_ context.Context, world *comm.Comm) error {
	half := get(world.Split(world.Rank()%2, 0))
	for range 10 {
		must(world.Barrier())
		w, mine, err := win.Allocate[int](half, 1)
		must(err)
		mine[0] = world.Rank()
		must(world.Barrier())
		if mine[0] != world.Rank() {
			return errors.New("two windows share their memory")
		}
		must(w.Free())
	}
	return half.Free()
})

// With peers=off, Open MPI 4 prefers the component that would give both halves one file.
func TestWindowsOfTwoHalvesAtOnce(t *testing.T) {
	t.Parallel()
	launch(t, 4, uncured(allocatesInHalves, "MPIGUARD_PEERS=off")).exits(0)
}

func TestAtomicsAndSharedMemory(t *testing.T) {
	onOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		w, mine, err := win.AllocateShared[int](world, 3)
		require.NoError(t, err)
		require.NoError(t, w.LockAll())
		var wg sync.WaitGroup
		tickets := make([]int, 2)
		for i := range tickets {
			wg.Go(func() { tickets[i] = get(win.FetchAndOp(w, 1, 0, 0, comm.Sum)) })
		}
		wg.Wait()
		won := []int{truth[int](get(win.CompareAndSwap(w, 0, world.Rank()+1, 0, 1)) == 0)}
		require.NoError(t, errors.Join(win.Accumulate(w, []int{world.Rank()}, 0, 2, comm.Max), w.FlushAll(), w.Sync(), w.UnlockAll()))

		all := make([]int, 2*world.Size())
		require.NoError(t, errors.Join(comm.Allgather(world, tickets, all), comm.Allreduce(world, won, won, comm.Sum), w.Fence()))
		assert.ElementsMatch(t, sequence(len(all), func(i int) int { return i }), all)
		assert.Equal(t, 1, won[0])
		first := get(win.Shared[int](w, 0))
		assert.Equal(t, []int{len(all), world.Size() - 1}, []int{first[0], first[2]})
		assert.Same(t, &mine[0], &get(win.Shared[int](w, world.Rank()))[0])
		require.NoError(t, w.Free())
	})
}

func TestAtomicsOnEverySize(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		checkAtomics[int8](t, world)
		checkAtomics[uint16](t, world)
		checkAtomics[int32](t, world)
		checkAtomics[uint64](t, world)
	})
}

func checkAtomics[T integer](t *testing.T, world *comm.Comm) {
	w, mine := allocate[T](world, 100)
	other, ones := 1-world.Rank(), ^T(0)
	require.NoError(t, w.Lock(win.LockExclusive, other))
	assert.Equal(t, []T{0, 5, 5, ones}, []T{
		get(win.FetchAndOp(w, T(5), other, 0, comm.Replace)), get(win.CompareAndSwap(w, T(4), 9, other, 0)),
		get(win.CompareAndSwap(w, 5, ones, other, 0)), get(win.FetchAndOp(w, T(0), other, 0, comm.NoOp)),
	})
	if _, err := win.FetchAndOp(w, T(3), other, 0, comm.Max); ones > 0 && hasQuirk("unsigned integers") {
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	} else {
		assert.Equal(t, max(ones, 3), get(win.FetchAndOp(w, T(0), other, 0, comm.NoOp)))
	}
	addends := sequence(99, func(i int) T { return T(100 + i*331) })
	for range 3 {
		require.NoError(t, win.Accumulate(w, addends, other, 1, comm.Sum))
	}
	require.NoError(t, errors.Join(w.Unlock(other), w.Fence()))
	assert.Equal(t, sequence(99, func(i int) T { return 3 * addends[i] }), mine[1:], "sums wrap as in Go")
	require.NoError(t, w.Free())
}

func TestWindowMistakes(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		w, mine := allocate[int](world, 2+world.Rank())
		one, other := []int{1}, 1-world.Rank()
		refused := func(class errhandler.Class, errs ...error) {
			t.Helper()
			for i, err := range errs {
				assert.ErrorIs(t, err, class, "case %d", i)
			}
		}
		refused(errhandler.ErrRMASync, win.Put(w, one, other, 0), w.Unlock(other), w.Flush(other), w.FlushAll(), w.UnlockAll(), w.Sync())
		refused(errhandler.ErrLockType, w.Lock(0, other))

		require.NoError(t, w.Lock(win.LockShared, other))
		refused(errhandler.ErrRMASync, w.Lock(win.LockShared, other), w.LockAll(), w.Fence(), w.Free(), win.Put(w, one, world.Rank(), 0))
		for _, offset := range []int{-1, 2 + other, 1 << 32, 1 << 61, math.MaxInt, math.MinInt} {
			refused(errhandler.ErrRMARange, win.Put(w, one, other, offset), win.Get(w, one, other, offset),
				win.Accumulate(w, one, other, offset, comm.Sum), second(win.FetchAndOp(w, 1, other, offset, comm.Sum)))
		}
		refused(errhandler.ErrType, win.Put(w, []float64{1}, other, 0), second(win.CompareAndSwap(w, 0.0, 1.0, other, 0)))
		refused(errhandler.ErrOp, win.Accumulate(w, one, other, 0, comm.NoOp), win.Accumulate(w, one, other, 0, 99))
		refused(errhandler.ErrRank, win.Put(w, one, -1, 0), win.Put(w, one, 1<<32, 0))
		refused(errhandler.ErrRMAFlavor, second(win.Shared[int](w, 0)))
		require.NoError(t, errors.Join(win.Put(w, one, comm.ProcNull, 0), w.Unlock(other), world.Barrier(), w.Fence()))
		assert.Equal(t, make([]int, len(mine)), mine, "the target is untouched")

		require.NoError(t, errors.Join(w.Fence(), win.Put(w, one, other, 0)))
		refused(errhandler.ErrRMASync, w.Free(), w.Lock(win.LockShared, other), second(win.FetchAndOp(w, 1, other, 0, comm.Sum)))
		require.NoError(t, errors.Join(w.Fence(), w.Free()))

		refused(errhandler.ErrSize, third(win.Allocate[int](world, -world.Rank())), third(win.Allocate[int](world, world.Rank()*math.MaxInt)))
		refused(errhandler.ErrNoMem, third(win.Allocate[byte](world, world.Rank()<<55)))
		if world.Rank() == 0 {
			refused(errhandler.ErrType, third(win.Allocate[int](world, 1)))
		} else {
			refused(errhandler.ErrType, third(win.Allocate[float64](world, 1)))
		}
	})
}

func TestOriginBufferLivesUntilCompletion(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		w, mine := allocate[int](world, 1<<16)
		require.NoError(t, w.Fence())
		buf := slices.Repeat([]int{42}, len(mine))
		origin := weak.Make(&buf[0])
		require.NoError(t, win.Put(w, buf, 1-world.Rank(), 0))
		runtime.GC()
		assert.NotNil(t, origin.Value())
		require.NoError(t, w.Fence())
		runtime.GC()
		assert.Nil(t, origin.Value())
		assert.Equal(t, 42, mine[len(mine)-1])
		require.NoError(t, w.Free())
	})
}
