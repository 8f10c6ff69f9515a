package campaign

import (
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

// drawShape has one to four axes, of which one grows with length, so that some messages are large.
func drawShape(random *rand.Rand, length int) []int {
	shape := make([]int, 1+random.IntN(4))
	for axis := range shape {
		shape[axis] = 1 + random.IntN(6)
	}
	shape[random.IntN(len(shape))] += length >> (4 * (len(shape) - 1))
	return shape
}

// drawLayout fits any number of ranks. An axis is left to New, or has a number of ranks, or has cuts that fall anywhere.
func drawLayout(random *rand.Rand, shape []int, size int) grid.Config {
	config := grid.Config{Ranks: slices.Repeat([]int{1}, len(shape)), Cuts: make([][]int, len(shape))}
	for factor := 2; size > 1; factor++ {
		for ; size%factor == 0; size /= factor {
			config.Ranks[random.IntN(len(shape))] *= factor
		}
	}
	for axis, ranks := range config.Ranks {
		if ranks > shape[axis] || random.IntN(3) > 0 {
			cuts := []int{0, shape[axis]}
			for range ranks - 1 {
				cuts = append(cuts, random.IntN(shape[axis]+1))
			}
			config.Cuts[axis] = slices.Sorted(slices.Values(cuts))
		}
		config.Ranks[axis] = pick(random, 0, ranks)
	}
	return config
}

// coordsOf returns where a rank's block lies among the blocks of each axis.
func coordsOf(cuts [][]int, rank int) []int {
	coords := make([]int, len(cuts))
	for axis, edges := range slices.Backward(cuts) {
		coords[axis], rank = rank%(len(edges)-1), rank/(len(edges)-1)
	}
	return coords
}

func blockOf(cuts [][]int, rank int) (b file.Block) {
	for axis, i := range coordsOf(cuts, rank) {
		edges := cuts[axis]
		b.Shape, b.Start, b.Count = append(b.Shape, edges[len(edges)-1]), append(b.Start, edges[i]), append(b.Count, edges[i+1]-edges[i])
	}
	return b
}

// narrowed returns the part of b that has so many cells along the axis, after skipping some.
func narrowed(b file.Block, axis, skipped, count int) file.Block {
	b.Start, b.Count = slices.Clone(b.Start), slices.Clone(b.Count)
	b.Start[axis], b.Count[axis] = b.Start[axis]+skipped, count
	return b
}

// drawPart returns a part of b that has a cell.
func drawPart(random *rand.Rand, b file.Block) file.Block {
	for axis, count := range b.Count {
		skipped := random.IntN(count)
		b = narrowed(b, axis, skipped, 1+random.IntN(count-skipped))
	}
	return b
}

// drawPieces cuts b in two, and then a piece at a time, so that the cuts form no grid. Some ranks may get no piece, or an empty one.
func drawPieces(random *rand.Rand, b file.Block, size int) []file.Block {
	pieces := make([]file.Block, size)
	pieces[0] = b
	for next := range pick(random, size, size, 1+random.IntN(size)) - 1 {
		i, axis := random.IntN(next+1), random.IntN(len(b.Shape))
		old := pieces[i]
		cut := random.IntN(old.Count[axis] + 1)
		pieces[i], pieces[next+1] = narrowed(old, axis, 0, cut), narrowed(old, axis, cut, old.Count[axis]-cut)
	}
	random.Shuffle(size, func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
	return pieces
}

// cellsOf yields the coordinates of a block's cells and ghosts, in the order of their slice. It reuses what it yields.
func cellsOf(b file.Block, width int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		cell, total := make([]int, len(b.Count)), min(len(b.Count), 1) // The zero Block has no cell.
		for _, count := range b.Count {
			total *= count + 2*width
		}
		for rest := range total {
			for axis, count := range slices.Backward(b.Count) {
				cell[axis], rest = b.Start[axis]-width+rest%(count+2*width), rest/(count+2*width)
			}
			if !yield(cell) {
				return
			}
		}
	}
}

// axesOutside counts the axes along which the cell lies outside the block.
func axesOutside(b file.Block, cell []int) (axes int) {
	for axis, i := range cell {
		if i < b.Start[axis] || i >= b.Start[axis]+b.Count[axis] {
			axes++
		}
	}
	return axes
}
