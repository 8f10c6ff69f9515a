package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

func TestFindsAKnownSolution(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		for _, side := range []int{1, 11} {
			_, worst, steps, err := solveKnown(t.Context(), world, side)
			require.NoError(t, err)
			assert.Less(t, worst, 1e-9)
			assert.LessOrEqual(t, steps, side*side)
		}
	})
}

func TestGivesTheSameBitsOnOneToSixRanks(t *testing.T) {
	mpitest.Run(t, 6, func(t *testing.T, world *comm.Comm) {
		const side = 11
		alone, _, stepsAlone, err := solveKnown(t.Context(), mpi.Self(), side)
		require.NoError(t, err)
		// The two parts of the world have 1 and 5 ranks, then 2 and 4, 3 and 3, and 6 and none.
		for _, cut := range []int{1, 2, 3, 6} {
			part, err := world.Split(min(world.Rank()/cut, 1), 0)
			require.NoError(t, err)
			x, _, steps, err := solveKnown(t.Context(), part, side)
			require.NoError(t, err)
			all, err := comm.AllgatherAlloc(part, x)
			require.NoError(t, err)
			assert.Equal(t, alone, slices.Concat(all...), "on %d ranks", part.Size())
			assert.Equal(t, stepsAlone, steps)
			require.NoError(t, part.Free())
		}
	})
}
