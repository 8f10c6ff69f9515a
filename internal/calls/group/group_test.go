package group

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChildrenOfNeighbouringIDsDiffer(t *testing.T) {
	seen := map[uint64]bool{0: true}
	for parent := uint64(WorldID); parent < 100; parent++ {
		for n := range uint64(100) {
			child := (&Identity{ID: parent}).ChildID(n)
			require.False(t, seen[child], "child %d of %d", n, parent)
			seen[child] = true
		}
	}
}
