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

// tiles is a Division that lists no cuts, since one axis may have as many as there are ranks.
type districts []evenAxis

func (d districts) count() int {
	count := 1
	for _, a := range d {
		count *= a.blocks
	}
	return count
}

func (d districts) cells(tile int) Box {
	b := Box{make([]int, len(d)), make([]int, len(d))}
	for axis, a := range slices.Backward(d) {
		block := tile % a.blocks
		b.Start[axis], b.Count[axis] = a.cut(block), a.cut(block+1)-a.cut(block)
		tile /= a.blocks
	}
	return b
}

// touchedBy visits the tiles that share a cell with b, in their order.
func (d districts) touchedBy(b Box, visit func(tile int)) {
	if b.Cells() == 0 {
		return
	}
	blocks := make([][]int, len(d))
	for axis, a := range d {
		for block := a.holder(b.Start[axis]); block < a.blocks && a.cut(block) < b.end(axis); block++ {
			blocks[axis] = append(blocks[axis], block)
		}
	}
	combinations(blocks, func(position []int) {
		tile := 0
		for axis, block := range position {
			tile = tile*d[axis].blocks + block
		}
		visit(tile)
	})
}
