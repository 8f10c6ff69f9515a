package boxes

import (
	"slices"
	"unsafe"
)

// Copy copies a box of cells from one slice of bytes to another. It is nested loops around the copy of one row.
type Copy struct {
	// from and to are the first bytes, and fromEnd and toEnd lie behind the last.
	from, to, fromEnd, toEnd int
	row, bytes               int
	// loops has the outermost first.
	loops []loop
}

// loop is so many rounds, and the bytes by which each round moves on.
type loop struct{ count, from, to int }

// place is where a box starts in a slice, and the bytes between its neighbouring cells along each axis.
type place struct {
	first   int
	strides []int
}

func (p Part) place(element int) place {
	at, stride := place{-p.Skip * element, make([]int, len(p.Holds.Count))}, element
	for axis, count := range slices.Backward(p.Holds.Count) {
		at.first += (p.Cells.Start[axis] - p.Holds.Start[axis]) * stride
		at.strides[axis], stride = stride, stride*count
	}
	return at
}

// packed is the place of a box whose cells follow each other, from first on.
func packed(cells Box, element, first int) place {
	return place{first, Part{Holds: cells, Cells: cells}.place(element).strides}
}

// newCopy copies so many bytes of each cell. It merges the axes that follow each other without a gap on both sides.
func newCopy(count []int, bytes int, from, to place) Copy {
	c := Copy{from: from.first, to: to.first, fromEnd: from.first + bytes, toEnd: to.first + bytes, row: bytes, bytes: bytes * Whole(count).Cells()}
	for axis, n := range slices.Backward(count) {
		next := loop{n, from.strides[axis], to.strides[axis]}
		c.fromEnd, c.toEnd = c.fromEnd+(n-1)*next.from, c.toEnd+(n-1)*next.to
		inner := len(c.loops) - 1
		switch {
		case n == 1:
		case inner < 0 && next.from == c.row && next.to == c.row:
			c.row *= n
		case inner >= 0 && next == loop{n, c.loops[inner].count * c.loops[inner].from, c.loops[inner].count * c.loops[inner].to}:
			c.loops[inner].count *= n
		default:
			c.loops = append(c.loops, next)
		}
	}
	slices.Reverse(c.loops)
	return c
}

// Fill returns a Copy of the same bytes of one element, from start up to end, into every cell of a part.
func Fill(p Part, element, start, end int) Copy {
	to := p.place(element)
	to.first += start
	return newCopy(p.Cells.Count, end-start, place{start, make([]int, len(to.strides))}, to)
}

// Run makes the copy.
func (c *Copy) Run(dst, src []byte) { c.runRounds(dst, src, 0, c.rounds()) }

// rounds returns the count of the outermost loop.
func (c *Copy) rounds() int {
	if len(c.loops) == 0 {
		return 1
	}
	return c.loops[0].count
}

// runRounds makes count rounds of the outermost loop, from first on. It checks the bounds once, since checking each short row would cost as much as copying it.
func (c *Copy) runRounds(dst, src []byte, first, count int) {
	_, _ = dst[c.toEnd-1], src[c.fromEnd-1]
	outer, inner := loop{count: count}, c.loops
	if len(inner) > 0 {
		outer.from, outer.to, inner = inner[0].from, inner[0].to, inner[1:]
	}
	copyLoops(unsafe.Pointer(&dst[c.to+first*outer.to]), unsafe.Pointer(&src[c.from+first*outer.from]), c.row, outer, inner)
}

func copyLoops(to, from unsafe.Pointer, row int, l loop, inner []loop) {
	switch {
	case len(inner) > 0:
		for i := range l.count {
			copyLoops(unsafe.Add(to, i*l.to), unsafe.Add(from, i*l.from), row, inner[0], inner[1:])
		}
	case row == 4:
		copyRows[[4]byte](to, from, l)
	case row == 8:
		copyRows[[8]byte](to, from, l)
	case row == 16:
		copyRows[[16]byte](to, from, l)
	default:
		for i := range l.count {
			copy(unsafe.Slice((*byte)(unsafe.Add(to, i*l.to)), row), unsafe.Slice((*byte)(unsafe.Add(from, i*l.from)), row))
		}
	}
}

// copyRows serves the commonest short rows, for which a call of copy costs more than their bytes.
func copyRows[Row [4]byte | [8]byte | [16]byte](to, from unsafe.Pointer, l loop) {
	for t, f, left := 0, 0, l.count; left > 0; t, f, left = t+l.to, f+l.from, left-1 {
		*(*Row)(unsafe.Add(to, t)) = *(*Row)(unsafe.Add(from, f))
	}
}
