// Package grid divides an array of one to four dimensions into a block for each rank, keeps the
// ghost cells around the blocks up to date, and moves an array from one division to another.
//
// The last axis varies fastest, as in a Go array. Failures go to the handler of the
// grid's communicator, which starts with that of the one that it was made from.
package grid

import (
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opNew   = call.Define("grid.New", call.Collective).Agreeing()
	opAlong = call.Define("Along", call.Collective).Agreeing()
	// The profile sees the Free of a grid and of its fields as one call.
	opFree = call.Define("Free", call.Collective)
)

// Grid is an array's division among the ranks. It and its fields are for one goroutine at a time.
type Grid struct {
	comm     *comm.Comm
	shape    []int
	periodic []bool
	division boxes.Division
	rank     int
	fields   []freer
}

type freer interface{ Free() error }

// Config fixes a grid's layout, along some axes or all. Each list is empty, or has an entry for every axis.
type Config struct {
	// Ranks is the number of blocks along each axis, which is at most its cells. 0 leaves an axis to New, or to its Cuts.
	Ranks []int
	// Cuts is the blocks' edges along each axis, from 0 to its length. Equal neighbours
	// give an empty block. An axis without cuts is divided evenly.
	Cuts [][]int
}

// New divides an array of the given shape, in cells, among the ranks of c, so that
// the faces between blocks are smallest. Blocks differ by at most one cell along an
// axis. Periodic has an entry for each axis, or is nil for none. If no layout gives
// every rank a cell, it is ErrDims on all. Collective; MPI_Cart_create.
func New(c *comm.Comm, shape []int, periodic []bool) (*Grid, error) {
	return Config{}.New(c, shape, periodic)
}

// New is the package's [New], which chooses only what the Config leaves open. Ranks or cuts that do not fit the shape
// or the number of ranks are ErrDims on all, and ranks that come to different layouts are ErrNotSame. Collective; MPI_Cart_create.
func (config Config) New(c *comm.Comm, shape []int, periodic []bool) (*Grid, error) {
	if periodic == nil {
		periodic = make([]bool, len(shape))
	}
	g := &Grid{shape: slices.Clone(shape), periodic: slices.Clone(periodic)}
	err := core.ObjectOf(c).DoComposed(opNew.Plain(), func(b *core.Base) error {
		division, refusal := config.divide(g.shape, g.periodic, b.Size)
		g.division, g.rank = division, b.Rank
		var numbers, ranks []int
		for axis, cuts := range division {
			numbers, ranks = append(append(numbers, cuts...), -1-boolToInt(periodic[axis])), append(ranks, division.Ranks(axis))
		}
		if err := b.CompareArguments(refusal, "the shape, periodic or the layout", numbers...); err != nil {
			return err
		}
		handle, err := native.Cart(b.Handle, ranks, g.periodic)
		if err == nil {
			g.comm, err = core.NewChild(c, handle, true, opNew.Name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// boolToInt turns a flag into a number that the ranks can compare.
func boolToInt(flag bool) int {
	if flag {
		return 1
	}
	return 0
}

// Comm returns the grid's communicator. Its ranks are numbered as in the one that
// it was made from, and [Grid.Free] frees it. Local; no MPI call.
func (g *Grid) Comm() *comm.Comm { return g.comm }

// Block returns this rank's cells, as [file.SetView] takes them. Local; no MPI call.
func (g *Grid) Block() file.Block {
	b := g.division.Block(g.rank)
	return file.Block{Shape: slices.Clone(g.shape), Start: b.Start, Count: b.Count}
}

// Cuts returns a copy of the blocks' edges along each axis, as [Config] takes them. Local; no MPI call.
func (g *Grid) Cuts() [][]int {
	cuts := make([][]int, len(g.division))
	for axis := range cuts {
		cuts[axis] = slices.Clone(g.division[axis])
	}
	return cuts
}

// Coords returns where this rank's block lies among the blocks of each axis, from 0 on.
// Ranks are numbered with the last axis varying fastest. Local; stands for MPI_Cart_coords.
func (g *Grid) Coords() []int { return g.division.Position(g.rank) }

// Owner returns the rank that has the cell. Along a periodic axis any coordinate
// will do; beyond the edge of another, the owner is [comm.ProcNull]. Local; stands for MPI_Cart_rank.
func (g *Grid) Owner(cell ...int) int {
	if len(cell) != len(g.shape) {
		_ = core.ObjectOf(g.comm).Fail("Owner", refuseDims("the cell has %d coordinates, and the grid %d axes", len(cell), len(g.shape)))
		return comm.Undefined
	}
	rank := 0
	for axis, coordinate := range cell {
		coordinate, inside := g.wrap(axis, coordinate, g.shape[axis])
		if !inside {
			return comm.ProcNull
		}
		rank = rank*g.division.Ranks(axis) + g.division.Holder(axis, coordinate)
	}
	return rank
}

// wrap brings i into 0..n-1 if the axis is periodic, and tells whether it is there.
func (g *Grid) wrap(axis, i, n int) (int, bool) {
	if g.periodic[axis] {
		i = (i%n + n) % n
	}
	return i, 0 <= i && i < n
}

func (g *Grid) checkAxis(axis int) error {
	if axis < 0 || axis >= len(g.shape) {
		return refuseDims("axis %d is outside 0..%d", axis, len(g.shape)-1)
	}
	return nil
}

// Shift returns the ranks that are so many blocks back and ahead along the axis,
// or [comm.ProcNull] beyond an edge. Local; stands for MPI_Cart_shift.
func (g *Grid) Shift(axis, by int) (source, dest int) {
	if err := g.checkAxis(axis); err != nil {
		_ = core.ObjectOf(g.comm).Fail("Shift", err)
		return comm.Undefined, comm.Undefined
	}
	return g.neighbour(axis, -by), g.neighbour(axis, by)
}

func (g *Grid) neighbour(axis, by int) int {
	ranks, stride := g.division.Ranks(axis), 1
	for later := axis + 1; later < len(g.shape); later++ {
		stride *= g.division.Ranks(later)
	}
	own := g.rank / stride % ranks
	theirs, inside := g.wrap(axis, own+by, ranks)
	if !inside {
		return comm.ProcNull
	}
	return g.rank + (theirs-own)*stride
}

// Along returns a new communicator of the ranks whose [Grid.Coords] differ from this rank's along these axes only,
// in the grid's order. With no axes it holds this rank alone. The caller frees it. Collective; MPI_Cart_sub.
func (g *Grid) Along(axes ...int) (*comm.Comm, error) {
	var along *comm.Comm
	err := core.ObjectOf(g.comm).DoComposed(opAlong.Plain(), func(b *core.Base) error {
		kept, refusal := g.keptAxes(axes)
		if err := b.CompareArguments(refusal, "the set of axes", slices.Sorted(slices.Values(axes))...); err != nil {
			return err
		}
		handle, err := subgrid(b, kept)
		if err == nil {
			along, err = core.NewChild(g.comm, handle, false, opAlong.Name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return along, nil
}

func (g *Grid) keptAxes(axes []int) ([]bool, error) {
	kept := make([]bool, len(g.shape))
	for _, axis := range axes {
		if err := g.checkAxis(axis); err != nil {
			return nil, err
		}
		if kept[axis] {
			return nil, refuseDims("axis %d is listed twice", axis)
		}
		kept[axis] = true
	}
	return kept, nil
}

func subgrid(b *core.Base, kept []bool) (native.Handle, error) {
	if !slices.Contains(kept, true) { // MPICH's MPI_Cart_sub then gives a communicator to the first rank alone.
		return native.Split(b.Handle, b.Rank, 0)
	}
	return native.CartSub(b.Handle, kept)
}

// Free ends the grid, and those of its fields that are left. Collective; MPI_Comm_free.
func (g *Grid) Free() error {
	defer core.EndWhole(core.ObjectOf(g.comm).Base().BeginWhole(opFree.Plain()))
	for len(g.fields) > 0 {
		if err := g.fields[0].Free(); err != nil {
			return err
		}
	}
	return g.comm.Free()
}
