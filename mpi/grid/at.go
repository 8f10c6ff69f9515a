package grid

import (
	"fmt"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/core"
)

// geometry finds a field's cells in its Data.
type geometry struct {
	grid    *Grid
	stencil Stencil
	block   boxes.Box
	// along repeats the block's numbers for each of so many axes, in a form that needs no checks of bounds.
	along [maxAxes]extent
	axes  int
	// cells is the length that Data must keep, first the index of the block's first cell, and rowLength includes the ghosts.
	cells, first, rowLength int
	// exchanged says that an exchange has ever begun, and filling that the last one is not complete.
	exchanged, filling bool
}

// extent is a block's cells along one axis, and their distance in Data.
type extent struct{ start, count, stride int }

func (e *extent) has(coordinate int) bool   { return uint(coordinate-e.start) < uint(e.count) }
func (e *extent) offset(coordinate int) int { return (coordinate - e.start) * e.stride }

// largestField is far beyond any host's memory, and keeps the arithmetic from overflowing.
const largestField = 1 << 46

func (g *geometry) measure(grid *Grid, s Stencil, elementBytes int) error {
	*g = geometry{grid: grid, stencil: s, block: grid.division.Block(grid.rank), axes: len(grid.shape), cells: 1}
	if s.Width < 0 {
		return core.Refuse(errhandler.ErrArg, "the stencil's width is %d", s.Width)
	}
	for axis, count := range slices.Backward(g.block.Count) {
		if s.Width > largestField || count+2*s.Width > largestField/max(elementBytes, 1)/max(g.cells, 1) {
			return core.Refuse(errhandler.ErrNoMem, "a block of %v cells with ghosts of width %d fits no host's memory", g.block.Count, s.Width)
		}
		g.along[axis] = extent{start: g.block.Start[axis], count: count, stride: g.cells}
		g.first, g.cells = g.first+s.Width*g.cells, g.cells*(count+2*s.Width)
	}
	g.rowLength = g.block.Count[g.axes-1] + 2*s.Width
	return nil
}

// holds returns the cells of Data.
func (g *geometry) holds() boxes.Box { return g.block.Grown(g.stencil.Width) }

// At returns the cell that has these coordinates in the whole array. Ghosts lie just
// outside the block, so one may be at -1. Like an index, At panics for a cell that
// this rank does not hold, and between [Field.Start] and [Field.Wait] for a ghost that
// is being filled. With check=strict it also panics for a ghost that an exchange
// has left out for want of Corners. An inner loop is far faster through [Field.Row]. Local; no MPI call.
func (f *Field[T]) At(cell ...int) *T { return &f.Data[f.index(cell, f.axes)] }

// Row returns the cells along the last axis that have these coordinates along the others. It is a part of Data, and
// includes the ghosts at both ends: the block's first cell has the index Width. The row may itself be one of ghosts, and
// Row panics where [Field.At] would for its cells between those ends. Local; no MPI call.
func (f *Field[T]) Row(cell ...int) []T {
	// A stencil takes several rows for each one that it computes, so the usual ones need no loop and no further call.
	x, y := &f.along[0], &f.along[1]
	var index int
	switch {
	case len(cell) == 2 && f.axes == 3 && x.has(cell[0]) && y.has(cell[1]):
		index = f.first + x.offset(cell[0]) + y.offset(cell[1])
	case len(cell) == 1 && f.axes == 2 && x.has(cell[0]):
		index = f.first + x.offset(cell[0])
	default:
		index = f.index(cell, f.axes-1)
	}
	index -= f.stencil.Width
	return f.Data[index : index+f.rowLength : index+f.rowLength]
}

// index returns a cell's index in Data. It needs the coordinates along so many axes, and takes the block's first cell along the rest.
func (g *geometry) index(cell []int, axes int) int {
	if len(cell) != axes {
		g.refuseCell(cell, axes)
	}
	index := g.first
	for axis, coordinate := range cell {
		along := &g.along[axis%maxAxes]
		if !along.has(coordinate) {
			return g.ghostIndex(cell)
		}
		index += along.offset(coordinate)
	}
	return index
}

// ghostIndex is index for a ghost, and panics if that may not be used now. It does not ask which rank
// owns the ghost, so that a mistake shows on any number of ranks.
func (g *geometry) ghostIndex(cell []int) int {
	index, crossings, isBoundary, width := g.first, 0, false, g.stencil.Width
	for axis, coordinate := range cell {
		along := &g.along[axis]
		if uint(coordinate-along.start+width) >= uint(along.count+2*width) {
			g.refuseCell(cell, len(cell))
		}
		if !along.has(coordinate) {
			crossings++
			isBoundary = isBoundary || !g.grid.periodic[axis] && uint(coordinate) >= uint(g.grid.shape[axis])
		}
		index += along.offset(coordinate)
	}
	isFilled := crossings == 1 || g.stencil.Corners
	switch {
	case isBoundary:
	case isFilled && g.filling:
		g.refuseGhost(cell, "that is being filled; call Wait first")
	case !isFilled && g.exchanged && core.Strict():
		g.refuseGhost(cell, "that lies diagonally from the block, and no exchange fills it; set Corners in the Stencil")
	}
	return index
}

// The refusals print a copy of the cell, so that the caller's can stay on its stack.

func (g *geometry) refuseCell(cell []int, axes int) {
	if len(cell) != axes {
		panic(fmt.Sprintf("grid: %v has %d coordinates; in this field At takes %d, and Row %d", slices.Clone(cell), len(cell), g.axes, g.axes-1))
	}
	panic(fmt.Sprintf("grid: %s is outside this rank's %v cells from %v on, and their ghosts of width %d", g.name(cell), g.block.Count, g.block.Start, g.stencil.Width))
}

func (g *geometry) refuseGhost(cell []int, which string) {
	panic(fmt.Sprintf("grid: %s is a ghost %s", g.name(cell), which))
}

func (g *geometry) name(cell []int) string {
	if len(cell) < g.axes {
		return fmt.Sprint("row ", slices.Clone(cell))
	}
	return fmt.Sprint("cell ", slices.Clone(cell))
}
