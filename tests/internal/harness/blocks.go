package harness

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
)

// Indices lists the places of a block's elements in the whole array.
func Indices(b file.Block) []int32 {
	places := []int32{0}
	for axis, extent := range b.Shape {
		var next []int32
		for _, place := range places {
			for i := range b.Count[axis] {
				next = append(next, place*int32(extent)+int32(b.Start[axis]+i))
			}
		}
		places = next
	}
	return places
}

// Slab divides an array along one axis.
func Slab(c *comm.Comm, axis int, shape ...int) file.Block {
	b := file.Block{Shape: shape, Start: make([]int, len(shape)), Count: slices.Clone(shape)}
	b.Start[axis] = shape[axis] * c.Rank() / c.Size()
	b.Count[axis] = shape[axis]*(c.Rank()+1)/c.Size() - b.Start[axis]
	return b
}

// CutUp divides an array into a block for each rank, of which some may be empty.
func CutUp(t *rapid.T, shape []int, ranks int) []file.Block {
	blocks := []file.Block{{Shape: shape, Start: make([]int, len(shape)), Count: slices.Clone(shape)}}
	for len(blocks) < ranks {
		old, axis := blocks[rapid.IntRange(0, len(blocks)-1).Draw(t, "block")], rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
		rest := file.Block{Shape: shape, Start: slices.Clone(old.Start), Count: slices.Clone(old.Count)}
		old.Count[axis] = rapid.IntRange(0, old.Count[axis]).Draw(t, "cut")
		rest.Start[axis], rest.Count[axis] = old.Start[axis]+old.Count[axis], rest.Count[axis]-old.Count[axis]
		blocks = append(blocks, rest)
	}
	return rapid.Permutation(blocks).Draw(t, "order")
}
