package grid

import (
	"fmt"
	"slices"

	"github.com/mpiguard/mpiguard/internal/core"
)

// At returns the cell that has these coordinates in the whole array. Ghosts lie just
// outside the block, so one may be at -1. Like an index, At panics for a cell that
// this rank does not hold, and between [Field.Start] and [Field.Wait] for a ghost that
// is being filled. With check=strict it also panics for a ghost that an exchange
// has left out for want of Corners. Local; no MPI call.
func (f *Field[T]) At(cell ...int) *T {
	if len(cell) != len(f.block.Count) {
		f.refuseCell(cell)
	}
	index := f.first
	for axis, coordinate := range cell {
		offset := coordinate - f.block.Start[axis]
		if uint(offset) >= uint(f.block.Count[axis]) {
			return f.ghostAt(cell)
		}
		index += offset * f.Strides[axis]
	}
	return &f.Data[index]
}

// ghostAt does not ask which rank owns the ghost, so that a mistake shows on any number of ranks.
func (f *Field[T]) ghostAt(cell []int) *T {
	index, crossings, isBoundary := 0, 0, false
	for axis, coordinate := range cell {
		offset, count := coordinate-f.block.Start[axis], f.block.Count[axis]
		if uint(offset+f.width) >= uint(count+2*f.width) {
			f.refuseCell(cell)
		}
		if uint(offset) >= uint(count) {
			crossings++
			isBoundary = isBoundary || !f.grid.periodic[axis] && uint(coordinate) >= uint(f.block.Shape[axis])
		}
		index += (offset + f.width) * f.Strides[axis]
	}
	isFilled := crossings == 1 || f.corners
	switch {
	case isBoundary:
	case isFilled && f.started:
		refuseGhost(cell, "that is being filled; call Wait first")
	case !isFilled && f.exchanged && core.Strict():
		refuseGhost(cell, "that lies diagonally from the block, and no exchange fills it; set Corners in the Stencil")
	}
	return &f.Data[index]
}

// The refusals print a copy of the cell, so that the caller's can stay on its stack.

func (f *Field[T]) refuseCell(cell []int) {
	panic(fmt.Sprintf("grid: cell %v is outside this rank's %v cells from %v on, and their ghosts of width %d", slices.Clone(cell), f.block.Count, f.block.Start, f.width))
}

func refuseGhost(cell []int, which string) {
	panic(fmt.Sprintf("grid: cell %v is a ghost %s", slices.Clone(cell), which))
}
