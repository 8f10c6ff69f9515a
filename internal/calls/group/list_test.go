package group

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListOfFailedRanksCostsItsLength(t *testing.T) {
	for _, size := range []int{1, 2, 64, 65, 4096, 4097, 100_000} {
		for _, stride := range []int{1, 63, 1000, size} {
			var failed []int
			for rank := (size - 1) % stride; rank < size; rank += stride {
				failed = append(failed, rank)
			}
			sent := 0
			listed, err := listByDigits(size, func(prefixes []int, shift int, words []uint64) error {
				for _, rank := range failed {
					markRank(rank, prefixes, shift, words)
				}
				sent += len(words)
				return nil
			})
			require.NoError(t, err)
			assert.Equal(t, failed, listed)
			assert.LessOrEqual(t, sent, min(3*len(failed), size/60+2), "the words for %d of %d ranks", len(failed), size)
		}
	}
}
