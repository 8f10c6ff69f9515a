package boxes

import (
	"slices"
	"sort"
)

// Division cuts an array into a regular grid of blocks, one for each rank. It holds the edges along each
// axis, from 0 to the array's length. Equal neighbours give an empty block. Ranks are numbered as cells are.
type Division [][]int

// EvenCuts returns the edges of so many blocks that differ by at most one cell. The first ones are the longer.
func EvenCuts(length, blocks int) []int {
	cuts := make([]int, blocks+1)
	for i := range cuts {
		cuts[i] = evenAxis{length, blocks}.cut(i)
	}
	return cuts
}

// Ranks returns the number of blocks along an axis.
func (d Division) Ranks(axis int) int { return len(d[axis]) - 1 }

// Length returns the number of cells along an axis.
func (d Division) Length(axis int) int { return d[axis][d.Ranks(axis)] }

// Position returns where a rank's block lies along each axis.
func (d Division) Position(rank int) []int {
	position := make([]int, len(d))
	for axis := range slices.Backward(d) {
		position[axis], rank = rank%d.Ranks(axis), rank/d.Ranks(axis)
	}
	return position
}

// RankAt is the inverse of Position.
func (d Division) RankAt(position []int) (rank int) {
	for axis, p := range position {
		rank = rank*d.Ranks(axis) + p
	}
	return rank
}

// Block returns a rank's cells.
func (d Division) Block(rank int) Box {
	b := Box{d.Position(rank), make([]int, len(d))}
	for axis, p := range b.Start {
		b.Start[axis], b.Count[axis] = d[axis][p], d[axis][p+1]-d[axis][p]
	}
	return b
}

// Holder returns the position along an axis of the block that holds a cell of the array.
func (d Division) Holder(axis, cell int) int { return sort.SearchInts(d[axis], cell+1) - 1 }

// reached lists the positions along an axis of the blocks that end after from and start before to. Empty ones count.
func (d Division) reached(axis, from, to int) (positions []int) {
	for p := max(d.Holder(axis, from), 0); p < d.Ranks(axis) && d[axis][p] < to; p++ {
		positions = append(positions, p)
	}
	return positions
}

// owners visits the ranks whose blocks share a cell with b, in their order, and those cells.
func (d Division) owners(b Box, visit func(rank int, shared Box)) {
	positions := make([][]int, len(d))
	for axis := range d {
		positions[axis] = d.reached(axis, b.Start[axis], b.end(axis))
	}
	combinations(positions, func(position []int) {
		rank := d.RankAt(position)
		shared := d.Block(rank).Intersect(b)
		if shared.Cells() > 0 {
			visit(rank, shared)
		}
	})
}
