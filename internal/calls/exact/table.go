package exact

import (
	"math"
	"sync"
)

const (
	// manyTerms is the length from which a table is faster than adding each term to the limbs.
	manyTerms = 64
	headCount = 1 << 12
	// Neighbouring terms go to different lanes, so that one need not wait for the other's store.
	laneCount = 4
	// unused marks a bin that holds nothing. It has the bit that also shows a full one, so one test finds both.
	unused = 1 << 63
)

// table adds many terms with one integer addition each, in a bin for each sign and exponent.
// It is too large to clear for each sum, so it is borrowed for one call and keeps a list of the bins in use.
type table struct {
	rows [headCount]row
	used []uint16
	// products is the room in which AddProducts multiplies one piece of its slices at a time.
	products [512]float64
}

type row struct {
	bins [laneCount]uint64
	// toSignificand turns a term's bits into its significand, by exclusive or.
	toSignificand uint64
}

var (
	tables     = sync.Pool{New: func() any { return newTable() }}
	unusedBins = [laneCount]uint64{unused, unused, unused, unused}
)

func newTable() *table {
	t := &table{used: make([]uint16, 0, headCount)}
	for head := range uint64(headCount) {
		leadingBit := min(head&exponentMask, 1)
		t.rows[head] = row{unusedBins, (head ^ leadingBit) << fractionBits}
	}
	return t
}

// add puts the terms into the bins, and into s what does not fit there.
func (t *table) add(s *Sum, terms []float64) {
	for len(terms) > 0 {
		terms = terms[t.addWhileFitting(terms):]
		if len(terms) > 0 {
			t.addSlowly(s, math.Float64bits(terms[0]))
			terms = terms[1:]
		}
	}
}

// addWhileFitting is the inner loop, which makes no call and so stays in registers. It returns how many terms it has added.
func (t *table) addWhileFitting(terms []float64) (added int) {
	for ; added <= len(terms)-laneCount; added += laneCount {
		next := (*[laneCount]float64)(terms[added : added+laneCount])
		switch {
		case !t.tryAdd(next[0], 0):
			return added
		case !t.tryAdd(next[1], 1):
			return added + 1
		case !t.tryAdd(next[2], 2):
			return added + 2
		case !t.tryAdd(next[3], 3):
			return added + 3
		}
	}
	return added
}

// tryAdd adds a term to its bin, unless that is unused or full.
func (t *table) tryAdd(term float64, lane int) bool {
	bits := math.Float64bits(term)
	r := &t.rows[bits>>fractionBits]
	sum := r.bins[lane] + (bits ^ r.toSignificand)
	if int64(sum) < 0 {
		return false
	}
	r.bins[lane] = sum
	return true
}

// addSlowly adds a term to s, and makes room for others like it. The bins of infinities and NaNs stay unused, so those all come here.
func (t *table) addSlowly(s *Sum, term uint64) {
	s.addOne(term)
	head := term >> fractionBits
	if head&exponentMask == exponentMask {
		return
	}
	r := &t.rows[head]
	if r.bins[0] == unused {
		t.used = append(t.used, uint16(head))
	} else {
		r.moveTo(s, head)
	}
	r.bins = [laneCount]uint64{}
}

// flush moves all the bins to s.
func (t *table) flush(s *Sum) {
	for _, head := range t.used {
		t.rows[head].moveTo(s, uint64(head))
		t.rows[head].bins = unusedBins
	}
	t.used = t.used[:0]
}

// moveTo adds the bins in pairs, since each is below 2^63.
func (r *row) moveTo(s *Sum, head uint64) {
	s.addScaled(head, r.bins[0]+r.bins[1])
	s.addScaled(head, r.bins[2]+r.bins[3])
}
