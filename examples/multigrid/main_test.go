package main

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

type result struct {
	residuals []float64
	distance  float64
	// bits is the whole solution.
	bits []uint64
}

func run(t *testing.T, c *comm.Comm, levels, cycles int, path string) (r result) {
	l, err := newProblem(c, levels)
	require.NoError(t, err)
	require.NoError(t, solve(t.Context(), l, cycles, path, func(_ int, residual float64) { r.residuals = append(r.residuals, residual) }))
	r.distance, err = distanceFromKnown(l)
	require.NoError(t, err)

	var mine []uint64
	for i := l.top; i < l.bottom; i++ {
		for j := l.left; j < l.left+l.columns; j++ {
			mine = append(mine, math.Float64bits(*l.u.At(i, j)))
		}
	}
	whole := l.grid.Block()
	whole.Start, whole.Count = []int{0, 0}, whole.Shape
	gather, err := grid.NewPlan[uint64](c, l.grid.Block(), whole)
	require.NoError(t, err)
	r.bits = make([]uint64, whole.Shape[0]*whole.Shape[1])
	require.NoError(t, gather.Run(t.Context(), mine, r.bits))
	require.NoError(t, gather.Free())
	require.NoError(t, l.free())
	return r
}

// One rank will do, since the other test shows that more give the same bits.
func TestFindsAKnownSolution(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, world *comm.Comm) {
		previous := run(t, world, 3, 7, "")
		for levels := 4; levels <= 7; levels++ {
			r := run(t, world, levels, 7, "")
			assert.InDelta(t, 4, previous.distance/r.distance, 0.1, "half of h gives a quarter of the error, on %d levels", levels)
			for i := 1; i < len(r.residuals); i++ {
				assert.Less(t, r.residuals[i]/r.residuals[i-1], 0.1, "the factor of cycle %d on %d levels", i+1, levels)
			}
			previous = r
		}
		assert.Less(t, previous.distance, 2e-5)
	})
}

func TestGivesTheSameBitsOnAnyRanksAndAfterARestart(t *testing.T) {
	dir := mpitest.TempDir(t)
	mpitest.Run(t, 6, func(t *testing.T, world *comm.Comm) {
		// Further cycles would hide a difference, by converging to the same solution.
		const levels, cycles = 4, 2
		alone := run(t, mpi.Self(), levels, cycles, "")
		which := world.Rank() / 3
		half, err := world.Split(which, 0)
		require.NoError(t, err)
		assert.Equal(t, alone, run(t, half, levels, cycles, ""), "on 3 ranks")
		assert.Equal(t, alone, run(t, world, levels, cycles, ""), "on 6 ranks")

		// Each half saves after one cycle. All six resume from the first file, and one rank from the second.
		run(t, half, levels, 1, fmt.Sprint(dir, "/half", which))
		require.NoError(t, world.Barrier())
		alone.residuals = alone.residuals[1:]
		assert.Equal(t, alone, run(t, world, levels, cycles, dir+"/half0"), "resumed on 6 ranks")
		if world.Rank() == 0 {
			assert.Equal(t, alone, run(t, mpi.Self(), levels, cycles, dir+"/half1"), "resumed on 1 rank")
		}
		require.NoError(t, half.Free())
	})
}
