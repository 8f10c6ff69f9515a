package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

func TestEqualsASerialSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var many []string
	for range 5000 {
		many = append(many, strings.Repeat(fmt.Sprint(random.IntN(300), " é"), random.IntN(4)))
	}
	mpitest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		folder := mpitest.TempDir(t)
		for _, lines := range [][]string{append(many, "last"), {strings.Repeat("long", 9000), "a"}, {"x"}, nil} {
			if world.Rank() == 0 {
				require.NoError(t, os.WriteFile(folder+"/in", []byte(strings.Join(lines, "\n")), 0o666))
			}
			require.NoError(t, sortFile(world, folder+"/in", folder+"/out"))
			if world.Rank() == 0 {
				sorted, err := os.ReadFile(folder + "/out")
				require.NoError(t, err)
				require.Equal(t, string(joinLines(slices.Sorted(slices.Values(lines)))), string(sorted))
			}
		}
	})
}
