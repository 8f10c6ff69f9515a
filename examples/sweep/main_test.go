package main

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/mpi/tasks"
)

func TestKnownExponents(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		results, err := tasks.Map(t.Context(), world, []setting{{2.5, 1e5}, {4, 1e5}, {4.5, 1e5}}, exponent)
		require.NoError(t, err)
		if world.Rank() == 0 {
			assert.InDelta(t, -math.Ln2, results[0].Value, 1e-3)
			assert.InDelta(t, math.Ln2, results[1].Value, 1e-3)
			assert.EqualError(t, results[2].Err, errEscaped.Error())
		}
	})
}
