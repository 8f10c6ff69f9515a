package boxes

import (
	"slices"
	"sort"
)

// evenAxis is an axis in blocks that differ by at most one cell. The first ones are the longer.
type evenAxis struct{ length, blocks int }

// cut returns where a block starts.
func (a evenAxis) cut(block int) int {
	return block*(a.length/a.blocks) + min(block, a.length%a.blocks)
}

// holder returns the block that has a cell.
func (a evenAxis) holder(cell int) int {
	return sort.Search(a.blocks, func(block int) bool { return a.cut(block+1) > cell })
}

// tiling divides an array into tiles. It is a Division that lists no cuts, since one axis may have as many as there are ranks.
type tiling []evenAxis

func (t tiling) count() int {
	count := 1
	for _, a := range t {
		count *= a.blocks
	}
	return count
}

func (t tiling) cells(tile int) Box {
	b := Box{make([]int, len(t)), make([]int, len(t))}
	for axis, a := range slices.Backward(t) {
		block := tile % a.blocks
		b.Start[axis], b.Count[axis] = a.cut(block), a.cut(block+1)-a.cut(block)
		tile /= a.blocks
	}
	return b
}

// touchedBy visits the tiles that share a cell with b, in their order.
func (t tiling) touchedBy(b Box, visit func(tile int)) {
	if b.Cells() == 0 {
		return
	}
	blocks := make([][]int, len(t))
	for axis, a := range t {
		for block := a.holder(b.Start[axis]); block < a.blocks && a.cut(block) < b.end(axis); block++ {
			blocks[axis] = append(blocks[axis], block)
		}
	}
	combinations(blocks, func(position []int) {
		tile := 0
		for axis, block := range position {
			tile = tile*t[axis].blocks + block
		}
		visit(tile)
	})
}
