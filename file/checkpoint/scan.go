package checkpoint

import (
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// longestChain is the most ranks for which MPI_Scan will do. Open MPI passes it from each rank to the next.
const longestChain = 4

// sumSoFar is MPI_Scan of a sum in place, in log2 of the size steps.
func (s *session) sumSoFar(numbers []int64) error {
	if s.Size <= longestChain {
		return native.CombineSoFar(s.Handle, numbers, native.Sum)
	}
	if err := s.EnsureInternalComm(); err != nil {
		return err
	}
	return s.RevokeInternalCommAfter(sumByDoubling(s.Rank, s.Size, numbers, func(dest, source int, got []int64) error {
		_, err := native.Sendrecv(s.InternalComm(), native.Standard, native.BufferOf(numbers), dest, 0, native.BufferOf(got), source, 0, new(atomic.Uint64), 0)
		return err
	}))
}

// sumByDoubling has shift send the numbers to one rank, and get another's. The ranks at the end of the ring drop what they get.
func sumByDoubling(rank, size int, numbers []int64, shift func(dest, source int, got []int64) error) error {
	got := make([]int64, len(numbers))
	for distance := 1; distance < size; distance *= 2 {
		if err := shift((rank+distance)%size, (rank-distance+size)%size, got); err != nil {
			return err
		}
		if rank < distance {
			continue
		}
		for i, n := range got {
			numbers[i] += n
		}
	}
	return nil
}
