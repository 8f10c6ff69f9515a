package peer

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var sizes = []int{1, 2, fanOut, fanOut + 1, fanOut + 2, 1057, 100_000}

func TestASurveyReachesEachRankOnce(t *testing.T) {
	for _, size := range sizes {
		asked, deepest := make([]int, size), 0
		var ask func(first, last, depth int)
		ask = func(first, last, depth int) {
			asked[first]++
			deepest = max(deepest, depth)
			children := 0
			for from, to := range divide(first+1, last) {
				children++
				ask(from, to, depth+1)
			}
			require.LessOrEqual(t, children, fanOut)
		}
		ask(0, size-1, 0)
		assert.Equal(t, []int{1}, slices.Compact(asked), "%d ranks", size)
		assert.LessOrEqual(t, deepest, 4)
	}
}

// arrival follows a notice to the rank that keeps it.
func arrival(rank int, silent func(int) bool) int {
	if ahead := slices.DeleteFunc(route(rank), silent); len(ahead) > 0 {
		return arrival(ahead[0], silent)
	}
	return rank
}

func TestNoticesMeetBeyondSilentHosts(t *testing.T) {
	for _, lowest := range []int{fanOut + 1, 36, 48, 128, 192, 1000} {
		for rank := lowest; rank < 100_000; rank += 1 + rank/500 {
			require.Equal(t, lowest, arrival(rank, func(other int) bool { return other < lowest }), "from rank %d", rank)
			require.Less(t, len(route(rank)), 2*fanOut)
		}
	}
}

func TestNoticesMeetAtTheLowestRankThatAnswers(t *testing.T) {
	for _, lowest := range []int{0, 1, 5, fanOut} {
		silent := func(rank int) bool { return rank < lowest || rank > lowest && rank%7 == 3 }
		for rank := lowest; rank < 3000; rank++ {
			require.False(t, slices.ContainsFunc(route(rank), func(next int) bool { return next >= rank }), "a notice from %d could go round", rank)
			require.Equal(t, lowest, arrival(rank, silent), "from rank %d", rank)
		}
	}
}
