package files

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
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// checkAccess takes a window in which each rank has as many elements as its number.
func checkAccess[T comm.Elem](t *testing.T, world *comm.Comm, w *win.Win, mine []T, value T) {
	_, next := harness.Neighbours(world)
	assert.True(t, slices.Equal(make([]T, world.Rank()), mine))
	theirs, back := slices.Repeat([]T{value}, next), make([]T, next)
	require.NoError(t, errors.Join(w.Fence(), win.Put(w, theirs, next, 0), w.Fence()))
	assert.True(t, slices.Equal(slices.Repeat([]T{value}, world.Rank()), mine), "%v", mine)
	require.NoError(t, errors.Join(w.Lock(win.LockShared, next), win.Get(w, back, next, 0), w.Unlock(next), w.Free()))
	assert.Equal(t, theirs, back)
}

// Marks: short, race.
func TestWindowsOfUnequalSizes(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		w, bytes := harness.AllocateWindow[byte](world, world.Rank())
		checkAccess(t, world, w, bytes, 7)
		w, numbers, err := win.AllocateShared[complex128](world, world.Rank())
		require.NoError(t, err)
		checkAccess(t, world, w, numbers, 1+2i)
	})
}

// Marks: short, race.
func TestWindowOverASlice(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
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

var allocatesInHalves = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	half := harness.Get(world.Split(world.Rank()%2, 0))
	for range 10 {
		harness.Must(world.Barrier())
		w, mine, err := win.Allocate[int](half, 1)
		harness.Must(err)
		mine[0] = world.Rank()
		harness.Must(world.Barrier())
		if mine[0] != world.Rank() {
			return errors.New("two windows share their memory")
		}
		harness.Must(w.Free())
	}
	return half.Free()
})

// With peers=off, Open MPI 4 prefers the component that would give both halves one file.
//
// Marks: race.
func TestWindowsOfTwoHalvesAtOnce(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 4, harness.Uncured(allocatesInHalves, "MPIGUARD_PEERS=off")).Exits(0)
}

// Marks: race.
func TestAtomicsAndSharedMemory(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		w, mine, err := win.AllocateShared[int](world, 3)
		require.NoError(t, err)
		require.NoError(t, w.LockAll())
		var wg sync.WaitGroup
		tickets := make([]int, 2)
		for i := range tickets {
			wg.Go(func() { tickets[i] = harness.Get(win.FetchAndOp(w, 1, 0, 0, comm.Sum)) })
		}
		wg.Wait()
		won := []int{harness.Truth[int](harness.Get(win.CompareAndSwap(w, 0, world.Rank()+1, 0, 1)) == 0)}
		require.NoError(t, errors.Join(win.Accumulate(w, []int{world.Rank()}, 0, 2, comm.Max), w.FlushAll(), w.Sync(), w.UnlockAll()))

		all := make([]int, 2*world.Size())
		require.NoError(t, errors.Join(comm.Allgather(world, tickets, all), comm.Allreduce(world, won, won, comm.Sum), w.Fence()))
		assert.ElementsMatch(t, harness.Sequence(len(all), func(i int) int { return i }), all)
		assert.Equal(t, 1, won[0])
		first := harness.Get(win.Shared[int](w, 0))
		assert.Equal(t, []int{len(all), world.Size() - 1}, []int{first[0], first[2]})
		assert.Same(t, &mine[0], &harness.Get(win.Shared[int](w, world.Rank()))[0])
		require.NoError(t, w.Free())
	})
}

// Marks: short, race.
func TestAtomicsOnEverySize(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		checkAtomics[int8](t, world)
		checkAtomics[uint16](t, world)
		checkAtomics[int32](t, world)
		checkAtomics[uint64](t, world)
	})
}

func checkAtomics[T harness.Integer](t *testing.T, world *comm.Comm) {
	w, mine := harness.AllocateWindow[T](world, 100)
	other, ones := 1-world.Rank(), ^T(0)
	require.NoError(t, w.Lock(win.LockExclusive, other))
	assert.Equal(t, []T{0, 5, 5, ones}, []T{
		harness.Get(win.FetchAndOp(w, T(5), other, 0, comm.Replace)), harness.Get(win.CompareAndSwap(w, T(4), 9, other, 0)),
		harness.Get(win.CompareAndSwap(w, 5, ones, other, 0)), harness.Get(win.FetchAndOp(w, T(0), other, 0, comm.NoOp)),
	})
	_, err := win.FetchAndOp(w, T(3), other, 0, comm.Max)
	if ones > 0 && harness.HasQuirk("unsigned integers") {
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	} else {
		assert.Equal(t, max(ones, 3), harness.Get(win.FetchAndOp(w, T(0), other, 0, comm.NoOp)))
	}
	addends := harness.Sequence(99, func(i int) T { return T(100 + i*331) })
	for range 3 {
		require.NoError(t, win.Accumulate(w, addends, other, 1, comm.Sum))
	}
	require.NoError(t, errors.Join(w.Unlock(other), w.Fence()))
	assert.Equal(t, harness.Sequence(99, func(i int) T { return 3 * addends[i] }), mine[1:], "sums wrap as in Go")
	require.NoError(t, w.Free())
}

// Marks: race.
func TestWindowMistakes(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		w, mine := harness.AllocateWindow[int](world, 2+world.Rank())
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
				win.Accumulate(w, one, other, offset, comm.Sum), harness.Second(win.FetchAndOp(w, 1, other, offset, comm.Sum)))
		}
		refused(errhandler.ErrType, win.Put(w, []float64{1}, other, 0), harness.Second(win.CompareAndSwap(w, 0.0, 1.0, other, 0)))
		refused(errhandler.ErrOp, win.Accumulate(w, one, other, 0, comm.NoOp), win.Accumulate(w, one, other, 0, 99))
		refused(errhandler.ErrRank, win.Put(w, one, -1, 0), win.Put(w, one, 1<<32, 0))
		refused(errhandler.ErrRMAFlavor, harness.Second(win.Shared[int](w, 0)))
		require.NoError(t, errors.Join(win.Put(w, one, comm.ProcNull, 0), w.Unlock(other), world.Barrier(), w.Fence()))
		assert.Equal(t, make([]int, len(mine)), mine, "the target is untouched")

		require.NoError(t, errors.Join(w.Fence(), win.Put(w, one, other, 0)))
		refused(errhandler.ErrRMASync, w.Free(), w.Lock(win.LockShared, other), harness.Second(win.FetchAndOp(w, 1, other, 0, comm.Sum)))
		require.NoError(t, errors.Join(w.Fence(), w.Free()))

		refused(errhandler.ErrSize, harness.Third(win.Allocate[int](world, -world.Rank())), harness.Third(win.Allocate[int](world, world.Rank()*math.MaxInt)))
		refused(errhandler.ErrNoMem, harness.Third(win.Allocate[byte](world, world.Rank()<<55)))
		if world.Rank() == 0 {
			refused(errhandler.ErrType, harness.Third(win.Allocate[int](world, 1)))
		} else {
			refused(errhandler.ErrType, harness.Third(win.Allocate[float64](world, 1)))
		}
	})
}

func TestOriginBufferLivesUntilCompletion(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		w, mine := harness.AllocateWindow[int](world, 1<<16)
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
