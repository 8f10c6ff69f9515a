// Package block is the geometry of a box within an array whose last dimension
// varies fastest. A block's own bytes are numbered in the same order, without gaps.
package block

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
)

// Block has, in each dimension, Count of the array's Shape elements from Start on.
type Block struct {
	// Element is in bytes.
	Element             int64
	Shape, Start, Count []int
}

// New copies the lists, which their owner may change later.
func New(elementBytes int, shape, start, count []int) Block {
	return Block{int64(elementBytes), slices.Clone(shape), slices.Clone(start), slices.Clone(count)}
}

func refuse(class errhandler.Class, format string, args ...any) error {
	return &errhandler.Error{Class: class, Err: fmt.Errorf(format, args...)}
}

// Check must pass before any other method is used. No extent may be beyond longest.
func (b Block) Check(longest int) error {
	if len(b.Start) != len(b.Shape) || len(b.Count) != len(b.Shape) {
		return refuse(errhandler.ErrDims, "Shape, Start and Count have %d, %d and %d dimensions", len(b.Shape), len(b.Start), len(b.Count))
	}
	bytes := uint64(b.Element)
	for i, extent := range b.Shape {
		if extent < 0 || extent > longest {
			return refuse(errhandler.ErrArg, "in dimension %d, the extent of %d is outside 0..%d", i, extent, longest)
		}
		if b.Count[i] < 0 || b.Start[i] < 0 || b.Start[i] > extent-b.Count[i] {
			return refuse(errhandler.ErrArg, "in dimension %d, %d elements from %d on do not fit an extent of %d", i, b.Count[i], b.Start[i], extent)
		}
		var over uint64
		over, bytes = bits.Mul64(bytes, uint64(extent))
		if over != 0 || bytes > math.MaxInt64 {
			return refuse(errhandler.ErrArg, "an array of shape %v is larger than any file", b.Shape)
		}
	}
	return nil
}

// Cells returns the product of the extents.
func Cells(extents []int) int64 {
	cells := int64(1)
	for _, extent := range extents {
		cells *= int64(extent)
	}
	return cells
}

// Bytes returns the block's size.
func (b Block) Bytes() int64 { return b.Element * Cells(b.Count) }

// ArrayBytes returns the whole array's size.
func (b Block) ArrayBytes() int64 { return b.Element * Cells(b.Shape) }

// Place returns where in the array a byte of the block lies.
func (b Block) Place(at int64) int64 {
	place, cell, stride := at%b.Element, at/b.Element, b.Element
	for i, extent := range slices.Backward(b.Shape) {
		place += (int64(b.Start[i]) + cell%int64(b.Count[i])) * stride
		cell, stride = cell/int64(b.Count[i]), stride*int64(extent)
	}
	return place
}

// Before counts the bytes of the block that lie before a place in the array.
func (b Block) Before(place int64) (seen int64) {
	slice, stride := b.Bytes(), b.ArrayBytes()
	if slice == 0 {
		return 0
	}
	for i, extent := range b.Shape {
		stride, slice = stride/int64(extent), slice/int64(b.Count[i])
		whole := place/stride - int64(b.Start[i])
		seen += min(max(whole, 0), int64(b.Count[i])) * slice
		if whole < 0 || whole >= int64(b.Count[i]) {
			return seen
		}
		place %= stride
	}
	return seen + place
}
