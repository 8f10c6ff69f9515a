package calls

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

type celsius float32

func passAround[T comm.Elem](t *testing.T, c *comm.Comm, values ...T) {
	previous, next := harness.Neighbours(c)
	want := comm.Status{Source: previous, Tag: 3, Count: len(values)}
	for _, receive := range []func() ([]T, comm.Status){
		func() ([]T, comm.Status) {
			buf := make([]T, len(values)+2)
			status := harness.Get(comm.Recv(c, buf, comm.AnySource, 3))
			return buf[:status.Count], status
		},
		func() ([]T, comm.Status) {
			assert.Equal(t, want, harness.Get(comm.Probe[T](c, previous, comm.AnyTag)))
			status, found, err := comm.Iprobe[T](c, previous, 3)
			assert.True(t, found && err == nil && status == want)
			buf, status, err := comm.RecvAlloc[T](c, previous, 3)
			require.NoError(t, err)
			return buf, status
		},
	} {
		request := harness.Get(comm.Isend(c, values, next, 3))
		got, status := receive()
		assert.Equal(t, want, status)
		assert.True(t, slices.Equal(values, got), "%T", got)
		harness.Get(request.Wait(context.Background()))
	}
}

func TestMessagesOfEveryType(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		passAround(t, world, true, false)
		passAround(t, world, math.MinInt, math.MaxInt)
		passAround[uintptr](t, world, 7)
		passAround[int8](t, world, -128, 127, 0)
		passAround[uint16](t, world, 65535)
		passAround[celsius](t, world, -273.15)
		passAround(t, world, 1+2i, -3i)
		passAround[complex64](t, world, 1+2i)
		passAround[float64](t, world)
		passAround(t, world, bytes.Repeat([]byte("long"), 1<<16)...)
	})
}

func TestSpecialPeersAndTags(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		nobody, buf := comm.Status{Source: comm.ProcNull, Tag: comm.AnyTag}, []int{7}
		require.NoError(t, comm.Ssend(world, buf, comm.ProcNull, 0))
		assert.Equal(t, nobody, harness.Get(comm.Recv(world, buf, comm.ProcNull, 0)))
		assert.Equal(t, nobody, harness.Get(comm.Probe[int](world, comm.ProcNull, 0)))
		assert.Equal(t, nobody, harness.Get(harness.Get(comm.Irecv(world, buf, comm.ProcNull, 0)).Wait(context.Background())))
		assert.Equal(t, nobody, harness.Get(comm.Sendrecv(world, []int{1}, comm.ProcNull, 0, buf, comm.ProcNull, 0)))
		_, status, err := comm.RecvAlloc[int](world, comm.ProcNull, 0)
		assert.True(t, status == nobody && err == nil)
		assert.Equal(t, []int{7}, buf)

		_, found, err := comm.Iprobe[int](world, comm.AnySource, 99)
		assert.True(t, !found && err == nil)
		other := 1 - world.Rank()
		assert.Equal(t, world.MaxTag(), harness.Get(comm.Sendrecv(world, []int{1}, other, world.MaxTag(), buf, other, comm.AnyTag)).Tag)
	})
}

var receivesPartOfAnElement = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return comm.Ssend(world, []byte("odd"), 1, 0)
	}
	return harness.Second(comm.Recv(world, make([]int16, 4), 0, 0)) // at: part of an element
})

func TestPartOfAnElement(t *testing.T) {
	t.Parallel()
	ended := harness.Launch(t, 2, receivesPartOfAnElement).Fails().Says(harness.Place("part of an element"))
	if mpi.Library().Vendor != "MVAPICH" { // It ends the job by itself.
		ended.Says(errhandler.ErrType.Error())
	}
}

func TestBadRanksTagsAndRoots(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, bad := range []int{-1, -2, 2, 1 << 32, 1<<32 + 1, math.MinInt, math.MaxInt} {
			for class, err := range map[errhandler.Class]error{
				errhandler.ErrRank: comm.Send(world, []int{1}, bad, 0), // at: bad rank
				errhandler.ErrRoot: comm.Bcast(world, []int{1}, bad),
			} {
				assert.ErrorIs(t, err, class)
				assert.ErrorContains(t, err, fmt.Sprintf(" %d is outside 0..1", bad))
				if class == errhandler.ErrRank {
					assert.Regexp(t, harness.Place("bad rank"), err.Error())
					assert.Equal(t, world.Rank(), harness.FailureOf(t, err).Rank)
				}
			}
		}
		for _, bad := range []int{-1, -2, world.MaxTag() + 1, 1 << 32, comm.AnyTag} {
			assert.ErrorIs(t, comm.Send(world, []int{1}, 0, bad), errhandler.ErrTag)
		}
		assert.ErrorContains(t, comm.Send(world, []int{1}, comm.AnySource, 0), "dest AnySource")
	})
}

// Marks: race.
func TestManyGoroutinesOnOneCommunicator(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		var wg sync.WaitGroup
		for tag := range 12 {
			wg.Go(func() {
				got := []int{0}
				harness.Get(comm.Sendrecv(world, []int{tag}, 1-world.Rank(), tag, got, 1-world.Rank(), tag))
				assert.Equal(t, tag, got[0])
			})
		}
		wg.Wait()
	})
}

func TestBusyCommunicator(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		c := harness.Get(world.Dup())
		if world.Rank() == 1 {
			harness.Get(comm.Recv(world, []int{}, 0, 0))
			require.NoError(t, c.Barrier())
			require.NoError(t, c.Free())
			return
		}
		// Whichever Barrier comes second is refused, and the first waits for rank 1.
		results := make(chan error)
		for range 2 {
			go func() { results <- c.Barrier() }()
		}
		assert.ErrorIs(t, <-results, errhandler.ErrBusy)
		assert.ErrorIs(t, c.Free(), errhandler.ErrBusy)
		require.NoError(t, comm.Send(world, []int{}, 1, 0))
		assert.NoError(t, <-results)
		require.NoError(t, c.Free())
	})
}
