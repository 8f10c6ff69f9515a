package tests

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/win"
)

const manyDups = 100_000

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestSuccessAllocatesNothing(t *testing.T) {
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		other, out, in := 1-world.Rank(), make([]float64, 128), make([]float64, 128)
		w, _ := allocate[float64](world, len(out))
		batch := get(comm.NewBatch(get(comm.RecvInit(world, in, other, 1)), get(comm.SendInit(world, out, other, 1))))
		counts, g := []int{64, 64}, get(grid.New(world, []int{8, 8}, []bool{true, true}))
		field := get(grid.NewField[particle](g, grid.Stencil{Width: 1, Corners: true}))
		plan := get(grid.NewPlan[float64](world, slab(world, 0, 16, 16), slab(world, 1, 16, 16)))
		require.NoError(t, w.LockAll())
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			var onStack [2]int
			must(comm.Send(world, onStack[:], other, 0))
			get(comm.Recv(world, onStack[:], other, 0))
			get(comm.Sendrecv(world, out, other, 0, in, other, 0))
			must(comm.Bcast(world, onStack[:], 0))
			must(comm.Allreduce(world, onStack[:1], onStack[1:], comm.Sum))
			must(comm.Allreduce(world, onStack[:0], onStack[:0], comm.Sum))
			must(comm.Reduce(world, onStack[:1], onStack[1:], comm.Max, 0))
			must(comm.Scan(world, onStack[:1], onStack[1:], comm.Max))
			must(comm.Allgather(world, onStack[:], onStack[:]))
			must(comm.Alltoall(world, out, in))
			must(comm.Alltoallv(world, out, counts, in, counts))
			must(comm.Gatherv(world, out[:64], in, counts, 0))
			must(third(comm.MinLoc(world, 1.5)))
			must(field.Exchange(background))
			must(field.Start())
			must(field.Wait(background))
			must(plan.Run(background, out, in))
			must(world.Barrier())
			must(world.Agree(nil))
			must(batch.Run(background))
			must(win.Put(w, out, other, 0))
			must(w.Flush(other))
		}))
		require.NoError(t, errors.Join(batch.Free(), w.UnlockAll(), w.Free(), g.Free(), plan.Free()))
	})
}

func assertFlat(t *testing.T, rounds int, round func()) {
	t.Helper()
	round()
	before := liveHeap()
	for range rounds {
		round()
	}
	assert.Less(t, liveHeap(), before+256<<10)
}

func TestPersistentCollectivesLeaveNoMemory(t *testing.T) {
	onRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		const rounds, mebibytes = 16, 4
		sums := make([]float64, mebibytes<<17)
		reduce := func() {
			request := get(comm.AllreduceInit(world, sums, sums, comm.Sum))
			must(request.Start())
			get(request.Wait(background))
			must(request.Free())
		}
		reduce()
		before := residentBytes()
		for range rounds {
			reduce()
		}
		assert.Less(t, residentBytes()-before, rounds*mebibytes<<20/3, "the growth of the resident memory")
	})
}

func residentBytes() int {
	var mapped, resident int
	get(fmt.Sscan(string(get(os.ReadFile("/proc/self/statm"))), &mapped, &resident))
	return resident * os.Getpagesize()
}

// A library reuses the integer of a freed communicator, so each one that we kept would show as a further integer.
func TestOwnersFreeLeavesNoCommunicator(t *testing.T) {
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		const rounds = 40
		integers := map[f2c.Fint]bool{}
		for range rounds {
			theirs := foreign.Dup(get(world.Fortran()), true)
			sum := []int{1}
			must(comm.AllreduceFunc(get(comm.FromFortran(theirs)), sum, sum, func(a, b int) int { return a + b }))
			next := foreign.Dup(theirs, true)
			integers[next] = true
			foreign.FreeComm(next)
			foreign.FreeComm(theirs)
		}
		assert.Less(t, len(integers), rounds/4)
	})
}

func TestMemoryStaysFlat(t *testing.T) {
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		assertFlat(t, manyDups, func() { must(get(world.Dup()).Free()) })
		handled := 0
		require.NoError(t, world.SetErrhandler(errhandler.New("count", func(*comm.Comm, *errhandler.Error) { handled++ })))
		assertFlat(t, 10*manyDups, func() { _ = comm.Send(world, []int{1}, -1, 0) })
		assert.Equal(t, 10*manyDups+1, handled)
	})
}
