//go:build cgo

package native

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// searchAsOpenMPI lists the members, and counts the calls and the comparisons of a library that searches a group from its start.
func searchAsOpenMPI(t *testing.T, members []int32, worldSize int) (calls, comparisons int) {
	found, err := listMembers(len(members), worldSize, func(first int, guesses, places []int32) error {
		calls++
		for i := range places {
			place, searched := int(members[first+i]), worldSize
			if len(guesses) > 0 {
				place, searched = slices.Index(guesses, members[first+i]), len(guesses)
			}
			if place >= 0 {
				searched = place + 1
			}
			places[i], comparisons = int32(place), comparisons+searched
		}
		return nil
	})
	require.NoError(t, err)
	require.True(t, slices.Equal(members, found))
	return calls, comparisons
}

func ranksBy(size int, rank func(i int) int) []int32 {
	ranks := make([]int32, size)
	for i := range ranks {
		ranks[i] = int32(rank(i))
	}
	return ranks
}

func TestMembersOfALargeJob(t *testing.T) {
	const size, plainSearch = 100_000, 100_000 * 100_000 / 2
	for name, members := range map[string][]int32{
		"all":        ranksBy(size, func(i int) int { return i }),
		"reversed":   ranksBy(size, func(i int) int { return size - 1 - i }),
		"odd":        ranksBy(size/2, func(i int) int { return 2*i + 1 }),
		"survivors":  slices.DeleteFunc(ranksBy(size, func(i int) int { return i }), func(rank int32) bool { return rank%9973 == 5 || rank/128 == 400 }),
		"transposed": ranksBy(size, func(i int) int { return i%400*250 + i/400 }),
		"a plane":    ranksBy(50*40, func(i int) int { return i/40*2000 + 7*40 + i%40 }),
	} {
		calls, comparisons := searchAsOpenMPI(t, members, size)
		t.Logf("%s: %d calls and %d comparisons", name, calls, comparisons)
		assert.Less(t, comparisons, plainSearch/100, name)
	}
	shuffled := rand.New(rand.NewPCG(1, 1)).Perm(size)
	calls, _ := searchAsOpenMPI(t, ranksBy(size, func(i int) int { return shuffled[i] }), size)
	assert.Less(t, calls, 40, "guesses that fail must become rare")
}

func TestMembersInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		worldSize := 1 + random.IntN(12)
		order := random.Perm(worldSize + 2) // The first two belong to another job.
		searchAsOpenMPI(t, ranksBy(1+random.IntN(len(order)), func(i int) int { return max(order[i]-2, -1) }), worldSize)
	}
}
