package calls

import (
	"context"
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
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

const manyDups = 100_000

func TestSuccessAllocatesNothing(t *testing.T) {
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		other, out, in := 1-world.Rank(), make([]float64, 128), make([]float64, 128)
		w, _ := harness.AllocateWindow[float64](world, len(out))
		batch := harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(world, in, other, 1)), harness.Get(comm.SendInit(world, out, other, 1))))
		counts, g := []int{64, 64}, harness.Get(grid.New(world, []int{8, 8}, []bool{true, true}))
		field := harness.Get(grid.NewField[particle](g, grid.Stencil{Width: 1, Corners: true}))
		plan := harness.Get(grid.NewPlan[float64](world, harness.Slab(world, 0, 16, 16), harness.Slab(world, 1, 16, 16)))
		require.NoError(t, w.LockAll())
		assert.Zero(t, harness.FewestAllocations(func() {
			var onStack [2]int
			harness.Must(comm.Send(world, onStack[:], other, 0))
			harness.Get(comm.Recv(world, onStack[:], other, 0))
			harness.Get(comm.Sendrecv(world, out, other, 0, in, other, 0))
			harness.Must(comm.Bcast(world, onStack[:], 0))
			harness.Must(comm.Allreduce(world, onStack[:1], onStack[1:], comm.Sum))
			harness.Must(comm.Allreduce(world, onStack[:0], onStack[:0], comm.Sum))
			harness.Must(comm.Reduce(world, onStack[:1], onStack[1:], comm.Max, 0))
			harness.Must(comm.Scan(world, onStack[:1], onStack[1:], comm.Max))
			harness.Must(comm.Allgather(world, onStack[:], onStack[:]))
			harness.Must(comm.Alltoall(world, out, in))
			harness.Must(comm.Alltoallv(world, out, counts, in, counts))
			harness.Must(comm.Gatherv(world, out[:64], in, counts, 0))
			harness.Must(harness.Third(comm.MinLoc(world, 1.5)))
			harness.Must(field.Exchange(context.Background()))
			harness.Must(field.Start())
			harness.Must(field.Wait(context.Background()))
			harness.Must(plan.Run(context.Background(), out, in))
			harness.Must(world.Barrier())
			harness.Must(world.Agree(nil))
			harness.Must(batch.Run(context.Background()))
			harness.Must(win.Put(w, out, other, 0))
			harness.Must(w.Flush(other))
		}))
		require.NoError(t, errors.Join(batch.Free(), w.UnlockAll(), w.Free(), g.Free(), plan.Free()))
	})
}

func assertFlat(t *testing.T, rounds int, round func()) {
	t.Helper()
	round()
	before := harness.LiveHeap()
	for range rounds {
		round()
	}
	assert.Less(t, harness.LiveHeap(), before+256<<10)
}

func TestPersistentCollectivesLeaveNoMemory(t *testing.T) {
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		const rounds, mebibytes = 32, 4
		runtime.LockOSThread() // malloc would keep freed work space for each thread that this goroutine has run on.
		defer runtime.UnlockOSThread()
		sums := make([]float64, mebibytes<<17)
		reduce := func() {
			request := harness.Get(comm.AllreduceInit(world, sums, sums, comm.Sum))
			harness.Must(request.Start())
			harness.Get(request.Wait(context.Background()))
			harness.Must(request.Free())
		}
		reduce()
		before := residentBytes()
		for range rounds {
			reduce()
		}
		assert.Less(t, residentBytes()-before, rounds*mebibytes<<20/2, "the growth of the resident memory")
	})
}

func residentBytes() int {
	var mapped, resident int
	harness.Get(fmt.Sscan(string(harness.Get(os.ReadFile("/proc/self/statm"))), &mapped, &resident))
	return resident * os.Getpagesize()
}

// A library reuses the integer of a freed communicator, so each one that we kept would show as a further integer.
func TestOwnersFreeLeavesNoCommunicator(t *testing.T) {
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		const rounds = 40
		integers := map[f2c.Fint]bool{}
		for range rounds {
			theirs := foreign.Dup(harness.Get(world.Fortran()), true)
			sum := []int{1}
			harness.Must(comm.AllreduceFunc(harness.Get(comm.FromFortran(theirs)), sum, sum, func(a, b int) int { return a + b }))
			next := foreign.Dup(theirs, true)
			integers[next] = true
			foreign.FreeComm(next)
			foreign.FreeComm(theirs)
		}
		assert.Less(t, len(integers), rounds/4)
	})
}

// Marks: long, alone.
func TestMemoryStaysFlat(t *testing.T) {
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		assertFlat(t, manyDups, func() { harness.Must(harness.Get(world.Dup()).Free()) })
		handled := 0
		require.NoError(t, world.SetErrhandler(errhandler.New("count", func(*comm.Comm, *errhandler.Error) { handled++ })))
		assertFlat(t, 10*manyDups, func() { _ = comm.Send(world, []int{1}, -1, 0) })
		assert.Equal(t, 10*manyDups+1, handled)
	})
}
