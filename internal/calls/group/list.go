package group

import (
	"math/bits"
	"slices"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// digitBits is as much of a rank as one word can list, with a bit for each value.
const digitBits = 6

// listRanks gives all members the ranks of those that say yes, in order. It is collective.
func (id *Identity) listRanks(comm native.Handle, yes bool) ([]int, error) {
	return listByDigits(id.Size, func(prefixes []int, shift int, words []uint64) error {
		if yes {
			markRank(id.Rank, prefixes, shift, words)
		}
		return native.Combine(comm, words, native.BitOr)
	})
}

// listByDigits finds the ranks from their highest digit down, so that its messages grow with the list, and not with size.
// Combine must mark all of them in words, which has one for each prefix.
func listByDigits(size int, combine func(prefixes []int, shift int, words []uint64) error) ([]int, error) {
	prefixes := []int{0}
	for shift := (bits.Len(uint(size)-1) - 1) / digitBits * digitBits; shift >= 0; shift -= digitBits {
		words := make([]uint64, len(prefixes))
		if err := combine(prefixes, shift, words); err != nil {
			return nil, err
		}
		var longer []int
		for i, word := range words {
			for ; word != 0; word &= word - 1 {
				longer = append(longer, prefixes[i]<<digitBits|bits.TrailingZeros64(word))
			}
		}
		if len(longer) == 0 || longer[len(longer)-1]<<shift >= size {
			return nil, errOutOfStep()
		}
		prefixes = longer
	}
	return prefixes, nil
}

// markRank sets the bit of the rank's digit, in the word of its higher ones.
func markRank(rank int, prefixes []int, shift int, words []uint64) {
	i, found := slices.BinarySearch(prefixes, rank>>shift>>digitBits)
	if found {
		words[i] |= 1 << (rank >> shift % (1 << digitBits))
	}
}
