package ulfm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachRankAwaitsAFewThatTellIt(t *testing.T) {
	const spares = 3
	for _, seated := range []int{1, 2, fanIn, fanIn + 1, 2*fanIn + 1, 100_000} {
		told, awaited := 0, 0
		for rank := range seated + spares {
			first, end := tellers(rank, seated)
			require.LessOrEqual(t, end-first, fanIn)
			awaited += end - first
			if rank >= seated {
				continue
			}
			for listener, last := listeners(rank, seated, seated+spares); listener < last; listener++ {
				first, end := tellers(listener, seated)
				require.True(t, first <= rank && rank < end && (listener < rank || listener >= seated), "%d tells %d", rank, listener)
				told++
			}
		}
		require.Equal(t, awaited, told)
		require.GreaterOrEqual(t, told, seated)
	}
}
