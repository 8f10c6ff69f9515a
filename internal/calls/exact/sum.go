// Package exact adds float64 without rounding. A sum is one long integer, in units of the least subnormal.
package exact

import "math"

const (
	fractionBits = 52
	fractionMask = 1<<fractionBits - 1
	exponentMask = 1<<11 - 1
	signBit      = 1 << 63

	// A limb holds limbBits of the integer. The rest of its word takes carries, so that adding needs none.
	limbBits = 32
	limbMask = 1<<limbBits - 1
	// A float64 has 2,098 places. The last limb lies above them all, and has room for 2^100 terms.
	limbCount = 68
	// carryEvery is how many additions a limb can take, with a bit to spare.
	carryEvery = 1 << (62 - limbBits)
)

// These are the kinds of term that the integer cannot show, so a Sum notes whether it has seen each.
const (
	seenNaN = iota
	seenPlusInf
	seenMinusInf
	seenMinusZero
	seenOther // anything but -0
	kindCount
)

// Sum is a sum of terms. It has no pointer, so a copy is a sum of its own. The zero value has no terms.
// A checkpoint can hold one as a Go value, so the names and meanings of its fields are stored data.
type Sum struct {
	limbs [limbCount]int64
	// uncarried counts the additions since the last carry.
	uncarried int64
	seen      [kindCount]bool
}

// Add adds the terms.
func (s *Sum) Add(terms []float64) {
	s.noteZeros(terms)
	if len(terms) < manyTerms {
		for _, term := range terms {
			s.addOne(math.Float64bits(term))
		}
		return
	}
	t := tables.Get().(*table)
	t.add(s, terms)
	t.flush(s)
	tables.Put(t)
}

// AddProducts adds each a[i]*b[i], rounded to a float64. The slices have one length.
func (s *Sum) AddProducts(a, b []float64) {
	if len(a) < manyTerms {
		for i := range a {
			s.Add([]float64{float64(a[i] * b[i])})
		}
		return
	}
	t := tables.Get().(*table)
	for len(a) > 0 {
		products := t.products[:min(len(a), len(t.products))]
		multiply(products, a, b)
		s.noteZeros(products)
		t.add(s, products)
		a, b = a[len(products):], b[len(products):]
	}
	t.flush(s)
	tables.Put(t)
}

func multiply(products, a, b []float64) {
	a, b = a[:len(products)], b[:len(products)]
	for i := range products {
		products[i] = float64(a[i] * b[i]) // The conversion forbids fusing, on every architecture.
	}
}

// noteZeros finds what decides the sign of a zero sum. It stops at the first term that is not -0.
func (s *Sum) noteZeros(terms []float64) {
	for i := 0; i < len(terms) && !s.seen[seenOther]; i++ {
		if math.Float64bits(terms[i]) == signBit {
			s.seen[seenMinusZero] = true
		} else {
			s.seen[seenOther] = true
		}
	}
}

func (s *Sum) addOne(term uint64) {
	head, fraction := term>>fractionBits, term&fractionMask
	exponent := head & exponentMask
	switch {
	case exponent == 0:
		s.addScaled(head, fraction)
	case exponent != exponentMask:
		s.addScaled(head, fraction|1<<fractionBits)
	case fraction != 0:
		s.seen[seenNaN] = true
	case term&signBit == 0:
		s.seen[seenPlusInf] = true
	default:
		s.seen[seenMinusInf] = true
	}
}

// addScaled adds a significand, or a sum of them. The head is their sign and exponent: the top 12 bits of a float64.
func (s *Sum) addScaled(head, significand uint64) {
	place := max(head&exponentMask, 1) - 1 // Subnormals have the scale of the least normal numbers.
	limbs, shift := s.limbs[place/limbBits:][:3], place%limbBits
	sign, upper := 1-2*int64(head>>11), significand>>(limbBits-shift)
	limbs[0] += sign * int64(significand<<shift&limbMask)
	limbs[1] += sign * int64(upper&limbMask)
	limbs[2] += sign * int64(upper>>limbBits)
	s.uncarried++
	if s.uncarried >= carryEvery {
		carry(&s.limbs, &s.limbs)
		s.uncarried = 0
	}
}

// carry writes the same integer with every limb in 0..limbMask, apart from the last, which has the sign.
func carry(to, from *[limbCount]int64) {
	var excess int64
	for i := range limbCount - 1 {
		excess += from[i]
		to[i] = excess & limbMask
		excess >>= limbBits
	}
	to[limbCount-1] = from[limbCount-1] + excess
}
