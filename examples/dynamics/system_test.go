package main

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

func simulate(t *testing.T, c *comm.Comm) (last totals, migrated bool) {
	s, err := newSystem(c, 7)
	require.NoError(t, err)
	first, err := s.totals()
	require.NoError(t, err)
	natives := slices.Clone(s.atoms)
	for range 40 {
		require.NoError(t, s.step())
	}
	last, err = s.totals()
	require.NoError(t, err)
	assert.Equal(t, 7*7*7, last.atoms)
	assert.InEpsilon(t, first.energy, last.energy, 1e-3)
	require.NoError(t, s.grid.Free())
	return last, !slices.EqualFunc(natives, s.atoms, func(a, b atom) bool { return a.id == b.id })
}

func TestEnergyAndAtomsAreConserved(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		together, migrated := simulate(t, world)
		alone, _ := simulate(t, mpi.Self())
		assert.True(t, migrated)
		assert.InEpsilon(t, alone.energy, together.energy, 1e-9)
	})
}

func TestRestartOnAnotherNumberOfRanks(t *testing.T) {
	path := mpitest.TempDir(t) + "/state"
	advance := func(t *testing.T, c *comm.Comm, path string, until int) totals {
		s, err := newSystem(c, 7)
		require.NoError(t, err)
		require.NoError(t, s.resume(path))
		for s.steps < until {
			require.NoError(t, s.step())
		}
		last, err := s.totals()
		require.NoError(t, errors.Join(err, s.save(path), s.grid.Free()))
		return last
	}
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) { advance(t, world, path, 10) })
	mpitest.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		assert.InEpsilon(t, advance(t, world, path+".straight", 10).energy, advance(t, world, path, 0).energy, 1e-9)
		assert.InEpsilon(t, advance(t, world, path+".straight", 20).energy, advance(t, world, path, 20).energy, 1e-9)
	})
}
