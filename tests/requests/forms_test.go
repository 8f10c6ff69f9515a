package requests

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// All are in flight at once, and their lists of counts are spoilt as soon as they have started.
//
// Marks: race.
func TestNonblockingCollectives(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, c *comm.Comm) {
		rank, size, root := c.Rank(), c.Size(), c.Size()-1
		ranks, mine := harness.Sequence(size, func(i int) int { return i }), []int{rank}
		sum, ones := []int{size * (size - 1) / 2}, slices.Repeat([]int{1}, size)
		var requests []*comm.Request
		var wanted, got [][]int
		begin := func(want []int, start func(recv []int) (*comm.Request, error)) {
			recv := make([]int, len(want))
			requests, wanted, got = append(requests, harness.Get(start(recv))), append(wanted, want), append(got, recv)
		}
		atRoot := func(want []int) []int { return want[:len(want)*harness.Truth[int](rank == root)] }
		begin(atRoot(sum), func(r []int) (*comm.Request, error) { return comm.Ireduce(c, mine, r, comm.Sum, root) })
		begin([]int{rank * (rank + 1) / 2}, func(r []int) (*comm.Request, error) { return comm.Iscan(c, mine, r, comm.Sum) })
		begin([]int{rank * (rank - 1) / 2}, func(r []int) (*comm.Request, error) { r[0] = 9; return comm.Iexscan(c, mine, r, comm.Sum) })
		begin([]int{size * rank}, func(r []int) (*comm.Request, error) { return comm.IreduceScatter(c, ranks, r, ones, comm.Sum) })
		begin([]int{size * rank}, func(r []int) (*comm.Request, error) { return comm.IreduceScatterBlock(c, ranks, r, comm.Sum) })
		begin(atRoot(ranks), func(r []int) (*comm.Request, error) { return comm.Igather(c, mine, r, root) })
		begin(atRoot(ranks), func(r []int) (*comm.Request, error) { return comm.Igatherv(c, mine, r, ones, root) })
		begin(mine, func(r []int) (*comm.Request, error) { return comm.Iscatter(c, ranks, r, root) })
		begin(mine, func(r []int) (*comm.Request, error) { return comm.Iscatterv(c, ranks, ones, r, root) })
		begin(ranks, func(r []int) (*comm.Request, error) { return comm.Iallgather(c, mine, r) })
		begin(ranks, func(r []int) (*comm.Request, error) { return comm.Iallgatherv(c, mine, r, ones) })
		begin(slices.Repeat(mine, size), func(r []int) (*comm.Request, error) { return comm.Ialltoall(c, ranks, r) })
		begin(slices.Repeat(mine, size), func(r []int) (*comm.Request, error) { return comm.Ialltoallv(c, ranks, ones, r, ones) })
		clear(ones)
		runtime.GC()
		require.NoError(t, comm.WaitAll(context.Background(), requests...))
		assert.Equal(t, wanted, got)

		whole, block := make([]int, size*harness.Truth[int](rank == 0)), []int{0}
		counts := harness.Sequence(size, func(i int) int { return size * harness.Truth[int](i == 0) })
		require.NoError(t, errors.Join(comm.ReduceScatter(c, ranks, whole, counts, comm.Max), comm.ReduceScatterBlock(c, ranks, block, comm.Sum)))
		assert.Equal(t, [][]int{ranks[:len(whole)], {size * rank}}, [][]int{whole, block})
	})
}

func identityOf[T comm.Elem](op comm.Op, junk T) T {
	values := []T{junk, junk}
	harness.Must(comm.Exscan(mpi.Self(), values, values, op))
	return values[1]
}

func TestExscanGivesTheIdentity(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, _ *comm.Comm) {
		assert.Equal(t, []int8{0, 1, 127, -128, 1, 0, -1, 0}, []int8{
			identityOf[int8](comm.Sum, 5), identityOf[int8](comm.Prod, 5), identityOf[int8](comm.Min, 5), identityOf[int8](comm.Max, 5),
			identityOf[int8](comm.LogicalAnd, 5), identityOf[int8](comm.LogicalXor, 5), identityOf[int8](comm.BitAnd, 5), identityOf[int8](comm.BitOr, 5),
		})
		assert.Equal(t, []uint{math.MaxUint, 0}, []uint{identityOf[uint](comm.Min, 5), identityOf[uint](comm.Max, 5)})
		assert.Equal(t, []float64{1, math.Inf(1), math.Inf(-1)}, []float64{identityOf(comm.Prod, 5.0), float64(identityOf[float32](comm.Min, 5)), identityOf(comm.Max, 5.0)})
		assert.Equal(t, []complex128{1, 1, 0}, []complex128{identityOf(comm.Prod, 5i), complex128(identityOf[complex64](comm.Prod, 5i)), identityOf(comm.Sum, 5i)})
		assert.True(t, identityOf(comm.LogicalAnd, false))
	})
}

// Marks: short.
func TestPersistentCollectivesDoNotCross(t *testing.T) {
	harness.OnOneToFourRanks(t, harness.CheckPersistentCollectives)
}

func TestIssendWaitsForItsReceive(t *testing.T) {
	t.Setenv("MPIGUARD_CHECK", "on")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		harness.CheckPersistentCollectives(t, world)
		for _, peer := range []int{world.Rank(), 1 - world.Rank()} {
			send := harness.Get(comm.Issend(world, []int{4}, peer, 0))
			require.NoError(t, world.Barrier())
			_, done, err := send.Test()
			assert.True(t, !done && err == nil)
			require.NoError(t, world.Barrier())
			assert.Equal(t, 1, harness.Get(comm.Recv(world, []int{0}, peer, 0)).Count)
			harness.Get(send.Wait(context.Background()))
		}
		request := harness.Get(comm.Ialltoallv(harness.Get(world.Dup()), make([]int, 4-world.Rank()), []int{2 - world.Rank(), 2}, make([]int, 4), []int{2, 2}))
		assert.ErrorIs(t, harness.Second(request.Wait(context.Background())), errhandler.ErrNotSame)
	})
}

var skipsARound = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	sum := []int{1}
	request := harness.Get(comm.AllreduceInit(world, sum, sum, comm.Sum))
	for range 2 - world.Rank() {
		harness.Must(request.Start())
		harness.Get(request.Wait(ctx)) // at: round
	}
	return harness.Second(comm.Recv(world, sum, 0, 0))
}, mpi.WithParam("hang_timeout", "1500ms"))

func TestHangInAPersistentCollective(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, skipsARound).Exits(3).Says(`rank 0 +AllreduceInit on "world" \(collective 2\).*`+harness.Place("round"), "cycle: 0 waits for 1, 1 waits for 0")
}

// Marks: race.
func TestManyGoroutinesShareRequests(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		const n = 600
		cells, requests := make([]int, n), make([]*comm.Request, n)
		for i := range requests {
			requests[i] = harness.Get(comm.Irecv(world, cells[i:i+1], 0, i))
		}
		var given [n]atomic.Int32
		var waiting sync.WaitGroup
		for range 3 {
			waiting.Go(func() {
				for i, _, err := comm.WaitAny(context.Background(), requests...); assert.NoError(t, err) && i != comm.Undefined; i, _, err = comm.WaitAny(context.Background(), requests...) {
					given[i].Add(1)
				}
			})
		}
		for i := range slices.Backward(requests) {
			require.NoError(t, comm.Send(world, []int{i}, 0, i))
		}
		waiting.Wait()
		for i := range given {
			require.Equal(t, []int{1, i}, []int{int(given[i].Load()), cells[i]})
		}
	})
}

// A busy machine only lowers the share of a core that this finds.
func TestCrowdedWaitsNap(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		before := harness.ProcessorTime()
		var waiting sync.WaitGroup
		for range runtime.GOMAXPROCS(0) + 1 {
			waiting.Go(func() {
				request := harness.Get(comm.Irecv(world, []int{0}, 0, 0))
				assert.ErrorIs(t, harness.Second(request.Wait(ctx)), context.DeadlineExceeded)
				assert.NoError(t, errors.Join(request.Cancel(), harness.Second(request.Wait(context.Background()))))
			})
		}
		waiting.Wait()
		assert.Less(t, harness.ProcessorTime()-before, time.Duration(runtime.GOMAXPROCS(0))*time.Second/3)
	})
}

// Marks: race.
func TestFinishedRequestsLetGoOfTheirBuffers(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		var collected atomic.Int32
		var kept []*comm.Request
		for _, size := range []int{64, 1 << 20} {
			buf := make([]byte, size)
			runtime.AddCleanup(&buf[0], func(int) { collected.Add(1) }, 0)
			kept = append(kept, harness.Get(comm.Irecv(world, buf, 0, 0)), harness.Get(comm.Isend(world, make([]byte, size), 0, 0)))
		}
		require.NoError(t, comm.WaitAll(context.Background(), kept...))
		assert.Eventually(t, func() bool { runtime.GC(); return collected.Load() == 2 }, 30*time.Second, 50*time.Millisecond)
		runtime.KeepAlive(kept)
	})
}
