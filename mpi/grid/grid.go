// Package grid divides an array of one to four dimensions into a block for each
// rank, and keeps the ghost cells around the blocks up to date.
//
// The last axis varies fastest, as in a Go array. Failures go to the handler of the
// grid's communicator, which starts with that of the one that it was made from.
package grid

import (
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

const maxAxes = 4

var opNew = call.Define("grid.New", call.Collective).Agreeing()

// Grid is an array's division among the ranks. It and its fields are for one goroutine at a time.
type Grid struct {
	layout
	comm *comm.Comm
	// position is this rank's along each axis.
	position []int
	fields   []freer
}

type freer interface{ Free() error }

func objectOf(c *comm.Comm) *core.Object[*comm.Comm] { return (*core.Object[*comm.Comm])(c) }

// New divides an array of the given shape, in cells, among the ranks of c, so that
// the faces between blocks are smallest. Blocks differ by at most one cell along an
// axis. Periodic has an entry for each axis, or is nil for none. If no layout gives
// every rank a cell, it is ErrDims on all. Collective; MPI_Cart_create.
func New(c *comm.Comm, shape []int, periodic []bool) (*Grid, error) {
	g := &Grid{comm: new(comm.Comm)}
	if periodic == nil {
		periodic = make([]bool, len(shape))
	}
	err := objectOf(c).Do(opNew.Plain(), func(b *core.Base) error {
		if err := b.AnnounceOwn(&audit.Signature{Op: opNew}); err != nil {
			return err
		}
		numbers := slices.Clone(shape)
		for axis, wraps := range periodic {
			if wraps {
				numbers = append(numbers, -axis)
			}
		}
		if err := b.Concur(g.plan(slices.Clone(shape), slices.Clone(periodic), b.Rank, b.Size), "the shape or periodic", numbers...); err != nil {
			return err
		}
		handle, err := native.Cart(b.Handle, g.ranks, g.periodic)
		if err != nil {
			return err
		}
		return objectOf(c).OpenChild(objectOf(g.comm), g.comm, handle, true, opNew.Name)
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

func (g *Grid) plan(shape []int, periodic []bool, rank, size int) error {
	switch {
	case len(shape) < 1 || len(shape) > maxAxes || len(periodic) != len(shape):
		return core.Refuse(errhandler.ErrDims, "shape and periodic have %d and %d axes, and both need the same 1 to %d", len(shape), len(periodic), maxAxes)
	case slices.Min(shape) < 1 || slices.Max(shape) > math.MaxInt32:
		return core.Refuse(errhandler.ErrDims, "the shape is %v, and an axis has 1 to %d cells", shape, math.MaxInt32)
	}
	var found bool
	if g.layout, found = divide(shape, periodic, size); !found {
		return core.Refuse(errhandler.ErrDims, "%v cells cannot be cut into %d blocks that each have a cell; use fewer ranks, or a number with smaller factors", shape, size)
	}
	g.position = make([]int, len(shape))
	for axis, ranks := range slices.Backward(g.ranks) {
		g.position[axis], rank = rank%ranks, rank/ranks
	}
	return nil
}

// Comm returns the grid's communicator. Its ranks are numbered as in the one that
// it was made from, and [Grid.Free] frees it. Local; no MPI call.
func (g *Grid) Comm() *comm.Comm { return g.comm }

// Block returns this rank's cells, as [file.SetView] takes them. Local; no MPI call.
func (g *Grid) Block() file.Block {
	block := file.Block{Shape: slices.Clone(g.shape)}
	for axis, position := range g.position {
		start := g.start(axis, position)
		block.Start, block.Count = append(block.Start, start), append(block.Count, g.start(axis, position+1)-start)
	}
	return block
}

// Owner returns the rank that has the cell. Along a periodic axis any coordinate
// will do; beyond the edge of another, the owner is [comm.ProcNull]. Local; stands for MPI_Cart_rank.
func (g *Grid) Owner(cell ...int) int {
	if len(cell) != len(g.shape) {
		_ = objectOf(g.comm).Fail("Owner", core.Refuse(errhandler.ErrDims, "the cell has %d coordinates, and the grid %d axes", len(cell), len(g.shape)))
		return comm.Undefined
	}
	rank := 0
	for axis, coordinate := range cell {
		coordinate, inside := g.wrap(axis, coordinate, g.shape[axis])
		if !inside {
			return comm.ProcNull
		}
		rank = rank*g.ranks[axis] + g.positionOf(axis, coordinate)
	}
	return rank
}

// Shift returns the ranks that are so many blocks back and ahead along the axis,
// or [comm.ProcNull] beyond an edge. Local; stands for MPI_Cart_shift.
func (g *Grid) Shift(axis, by int) (source, dest int) {
	if axis < 0 || axis >= len(g.shape) {
		_ = objectOf(g.comm).Fail("Shift", core.Refuse(errhandler.ErrDims, "axis %d is outside 0..%d", axis, len(g.shape)-1))
		return comm.Undefined, comm.Undefined
	}
	var back, ahead direction
	back[axis], ahead[axis] = -by, by
	return g.neighbour(back), g.neighbour(ahead)
}

// direction is so many blocks along each axis.
type direction [maxAxes]int

func (g *Grid) neighbour(d direction) int {
	rank := 0
	for axis, ranks := range g.ranks {
		position, inside := g.wrap(axis, g.position[axis]+d[axis], ranks)
		if !inside {
			return comm.ProcNull
		}
		rank = rank*ranks + position
	}
	return rank
}

// Free ends the grid, and those of its fields that are left. Collective; MPI_Comm_free.
func (g *Grid) Free() error {
	for len(g.fields) > 0 {
		if err := g.fields[0].Free(); err != nil {
			return err
		}
	}
	return g.comm.Free()
}
