//go:build petsc

package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

func TestFindsTheKnownAnswer(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		require.NoError(t, startPETSc())
		for _, n := range []int{1, 2, 31} {
			worst, err := largestError(world, n)
			require.NoError(t, err)
			require.Less(t, worst, 1e-10)
		}
	})
}
