package harness

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

// OnRanks is mpitest.Run with errors returned.
func OnRanks(t *testing.T, ranks int, fn func(*testing.T, *comm.Comm)) {
	t.Helper()
	mpitest.Run(t, ranks, func(t *testing.T, world *comm.Comm) {
		require.NoError(t, world.SetErrhandler(errhandler.Return))
		fn(t, world)
	})
}

// OnOneToFourRanks is OnRanks for each of these sizes. It makes the test parallel.
func OnOneToFourRanks(t *testing.T, fn func(*testing.T, *comm.Comm)) {
	t.Parallel()
	for ranks := 1; ranks <= 4; ranks++ {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) { OnRanks(t, ranks, fn) })
	}
}

// OnOneThreeAndSixRanks is OnRanks for each of these sizes. It makes the test parallel.
func OnOneThreeAndSixRanks(t *testing.T, fn func(*testing.T, *comm.Comm)) {
	t.Parallel()
	for _, ranks := range []int{1, 3, 6} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) { OnRanks(t, ranks, fn) })
	}
}

// InEachMode runs check without ULFM and, where the library has it, with it.
func InEachMode(t *testing.T, name string, check func(t *testing.T, mode func(Program) Program)) {
	t.Run(name, func(t *testing.T) { t.Parallel(); check(t, func(p Program) Program { return p }) })
	if HasULFM() {
		t.Run(name+" under ULFM", func(t *testing.T) { t.Parallel(); check(t, Tolerant) })
	}
}

// SharedDir returns rank 0's temporary folder on all ranks.
func SharedDir(t *testing.T, world *comm.Comm) string {
	name := make([]byte, 1024)
	if world.Rank() == 0 {
		copy(name, t.TempDir())
	}
	require.NoError(t, comm.Bcast(world, name, 0))
	t.Cleanup(func() { assert.NoError(t, world.Barrier()) })
	return string(bytes.TrimRight(name, "\x00"))
}

// Neighbours returns this rank's neighbours in a ring.
func Neighbours(c *comm.Comm) (previous, next int) {
	return (c.Rank() + c.Size() - 1) % c.Size(), (c.Rank() + 1) % c.Size()
}

// Among tells whether who, which is "all" or a list of digits, has the rank.
func Among(who string, rank int) bool { return who == "all" || strings.Contains(who, fmt.Sprint(rank)) }
