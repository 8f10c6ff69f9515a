// Package boxes moves the cells of an array between ranks. Each rank has some boxes of
// the array and wants others. The package finds who overlaps whom, with no list of all ranks,
// and sends one message to each such rank. A halo, a grid's Plan and a checkpoint's Block are uses of it.
//
// Planning gives a rank its [Moves], and a [Transfer] carries them out. The last axis varies fastest.
package boxes

import (
	"slices"

	"github.com/mpiguard/mpiguard/internal/storage/block"
)

// Box is Count cells along each axis, from Start on. No method changes it.
type Box struct{ Start, Count []int }

// Whole returns the box of a whole array.
func Whole(shape []int) Box { return Box{make([]int, len(shape)), shape} }

// Clone returns a copy that the caller may change.
func (b Box) Clone() Box {
	both := slices.Concat(b.Start, b.Count)
	return Box{both[:len(b.Start):len(b.Start)], both[len(b.Start):]}
}

// Cells counts the cells.
func (b Box) Cells() int { return int(block.Cells(b.Count)) }

func (b Box) end(axis int) int { return b.Start[axis] + b.Count[axis] }

// Meets tells whether the boxes share a cell.
func (b Box) Meets(other Box) bool {
	for axis := range b.Start {
		if max(b.Start[axis], other.Start[axis]) >= min(b.end(axis), other.end(axis)) {
			return false
		}
	}
	return true
}

// Intersect returns the cells that the boxes share, which may be none.
func (b Box) Intersect(other Box) Box {
	shared := b.Clone()
	for axis := range b.Start {
		shared.Start[axis] = max(b.Start[axis], other.Start[axis])
		shared.Count[axis] = max(min(b.end(axis), other.end(axis))-shared.Start[axis], 0)
	}
	return shared
}

// Grown returns the box with so many further cells on each of its sides.
func (b Box) Grown(width int) Box {
	grown := b.Clone()
	for axis := range b.Start {
		grown.Start[axis] -= width
		grown.Count[axis] += 2 * width
	}
	return grown
}

// Between returns the boxes that make up an array's cells from one index up to another, in their order.
// There are at most two for each axis.
func Between(shape []int, from, to int) (found []Box) {
	for from < to {
		b, rest := Whole(shape).Clone(), from
		for axis, extent := range slices.Backward(shape) {
			b.Start[axis], b.Count[axis], rest = rest%extent, 1, rest/extent
		}
		// The box takes in whole axes, from the last one back, as far as they fit.
		for axis, cells := len(shape)-1, 1; axis >= 0 && cells <= to-from; axis-- {
			b.Count[axis] = min(shape[axis]-b.Start[axis], (to-from)/cells)
			if b.Count[axis] < shape[axis] {
				break
			}
			cells *= shape[axis]
		}
		found, from = append(found, b), from+b.Cells()
	}
	return found
}

// combinations visits every choice of one entry from each list, with the last list varying fastest.
// Visit must not keep its argument.
func combinations[T any](lists [][]T, visit func(choice []T)) {
	choice := make([]T, len(lists))
	var choose func(axis int)
	choose = func(axis int) {
		if axis == len(lists) {
			visit(choice)
			return
		}
		for _, entry := range lists[axis] {
			choice[axis] = entry
			choose(axis + 1)
		}
	}
	choose(0)
}
