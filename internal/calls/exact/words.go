package exact

import (
	"math"
	"math/bits"
	"slices"
)

// Words is a sum in the form that travels: its limbs, and then a count for each kind of term.
// The Words of up to 2^31 sums can be added word by word, in any order, and give the Words of the total.
type Words [limbCount + kindCount]int64

// Store writes the sum into w.
func (s *Sum) Store(w *Words) {
	carry(w.limbs(), &s.limbs)
	for kind, seen := range s.seen {
		w[limbCount+kind] = 0
		if seen {
			w[limbCount+kind] = 1
		}
	}
}

func (w *Words) limbs() *[limbCount]int64 { return (*[limbCount]int64)(w[:limbCount]) }

func (w *Words) has(kind int) bool { return w[limbCount+kind] != 0 }

// Round returns the nearest float64, and in a tie the even one. It overwrites w.
func (w *Words) Round() float64 {
	switch {
	case w.has(seenNaN), w.has(seenPlusInf) && w.has(seenMinusInf):
		return math.NaN()
	case w.has(seenPlusInf):
		return math.Inf(1)
	case w.has(seenMinusInf):
		return math.Inf(-1)
	case w.has(seenMinusZero) && !w.has(seenOther):
		return math.Float64frombits(signBit)
	}
	limbs := w.limbs()
	carry(limbs, limbs)
	if limbs[limbCount-1] >= 0 {
		return math.Float64frombits(nearest(limbs))
	}
	for i := range limbs {
		limbs[i] = -limbs[i]
	}
	carry(limbs, limbs)
	return math.Float64frombits(signBit | nearest(limbs))
}

// nearest returns the bits of the float64 for an integer that is carried, and not negative.
func nearest(limbs *[limbCount]int64) uint64 {
	const infinity = exponentMask << fractionBits
	top := limbCount - 1
	if limbs[top] != 0 {
		return infinity
	}
	for top > 0 && limbs[top] == 0 {
		top--
	}
	dropped := top*limbBits + bits.Len64(uint64(limbs[top])) - (fractionBits + 1)
	if dropped <= 0 {
		return uint64(limbs[1])<<limbBits | uint64(limbs[0]) // Such a small integer is its float's bits.
	}
	// The window holds the significand, and below it the first bit that is dropped.
	first, shift := (dropped-1)/limbBits, (dropped-1)%limbBits
	window := (uint64(limbs[first+2])<<limbBits|uint64(limbs[first+1]))<<(limbBits-shift) | uint64(limbs[first])>>shift
	significand := window >> 1
	hasLowerBits := limbs[first]&(1<<shift-1) != 0 || slices.ContainsFunc(limbs[:first], func(limb int64) bool { return limb != 0 })
	if window&1 != 0 && (hasLowerBits || significand&1 != 0) {
		significand++
	}
	// The leading bit adds one to the exponent, and so does a significand that rounding has made longer.
	return min(uint64(dropped)<<fractionBits+significand, infinity)
}
