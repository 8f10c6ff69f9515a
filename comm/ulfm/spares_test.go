package ulfm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachRankAwaitsAFewThatTellIt(t *testing.T) {
	const spares = 3
	for _, workers := range []int{1, 2, fanIn, fanIn + 1, 2*fanIn + 1, 100_000} {
		told, awaited := 0, 0
		for rank := range workers + spares {
			first, end := senders(rank, workers)
			require.LessOrEqual(t, end-first, fanIn)
			awaited += end - first
			if rank >= workers {
				continue
			}
			for receiver, last := receivers(rank, workers, workers+spares); receiver < last; receiver++ {
				first, end := senders(receiver, workers)
				require.True(t, first <= rank && rank < end && (receiver < rank || receiver >= workers), "%d tells %d", rank, receiver)
				told++
			}
		}
		require.Equal(t, awaited, told)
		require.GreaterOrEqual(t, told, workers)
	}
}
