package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

func TestFindsAKnownSolution(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		for _, side := range []int{1, 11} {
			worst, steps, err := solveKnown(t.Context(), world, side)
			require.NoError(t, err)
			assert.Less(t, worst, 1e-9)
			assert.LessOrEqual(t, steps, side*side)
		}
	})
}
