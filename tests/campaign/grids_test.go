package campaign

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

// These steps divide an array among the ranks, and compare what each gets with the undivided one.

// What a slice holds in place of a cell of the array: the value that it started with, or NaN.
const (
	untouched = -1
	unfilled  = -2
)

// serialArray is the undivided array. Its values differ in each cell, step and round.
type serialArray struct {
	id       int
	shape    []int
	periodic []bool
	// random gives all ranks the same numbers, from which each draws the layouts of all.
	random *rand.Rand
}

func (t turn) drawArray() serialArray {
	a := serialArray{id: t.id, random: rand.New(rand.NewPCG(uint64(t.variant), uint64(t.id)))}
	a.shape = drawShape(a.random, t.length)
	for range a.shape {
		a.periodic = append(a.periodic, a.random.IntN(3) > 0)
	}
	return a
}

// at follows the periodic axes, and is untouched beyond the edge of another.
func (a serialArray) at(cell []int, round int) int {
	index := 0
	for axis, i := range cell {
		length := a.shape[axis]
		if !a.periodic[axis] && (i < 0 || i >= length) {
			return untouched
		}
		index = index*length + (i%length+length)%length
	}
	return a.id<<32 + round<<28 + index
}

// part returns a block's cells, with untouched ghosts around them.
func (a serialArray) part(b file.Block, width, round int) (values []int) {
	for cell := range cellsOf(b, width) {
		value := untouched
		if axesOutside(b, cell) == 0 {
			value = a.at(cell, round)
		}
		values = append(values, value)
	}
	return values
}

// exchanged returns a block's cells and ghosts as an exchange leaves them.
func (a serialArray) exchanged(b file.Block, s grid.Stencil, round int) (values []int) {
	for cell := range cellsOf(b, s.Width) {
		value := a.at(cell, round)
		if value != untouched && !s.Corners && axesOutside(b, cell) > 1 {
			value = unfilled
		}
		values = append(values, value)
	}
	return values
}

// drawStencil is often wider than a block, or than the array.
func (a serialArray) drawStencil() grid.Stencil {
	return grid.Stencil{Width: pick(a.random, 0, 1, 1, 2, 3, 12/len(a.shape)), Corners: a.random.IntN(2) == 0}
}

// onGrid gives use a grid of a new layout, once it has checked that the grid follows it.
func (t turn) onGrid(a serialArray, use func(*grid.Grid) error) (err error) {
	config := drawLayout(a.random, a.shape, t.c.Size())
	g, err := config.New(t.c, a.shape, a.periodic)
	if err != nil {
		return err
	}
	defer t.cleanUp(&err, g.Free)
	cuts := g.Cuts()
	got, want := g.Block(), blockOf(cuts, t.rank())
	err = t.expect(nil, slices.Concat(got.Shape, got.Start, got.Count, g.Coords()), slices.Concat(a.shape, want.Start, want.Count, coordsOf(cuts, t.rank())))
	for axis, edges := range cuts {
		err = t.expect(err, []int{len(edges) - 1}, []int{cmp.Or(config.Ranks[axis], len(edges)-1)})
		if config.Cuts[axis] != nil {
			err = t.expect(err, edges, config.Cuts[axis])
		}
	}
	if err != nil {
		return err
	}
	return use(g)
}

// field makes one exchange around the inner steps, and then one in a single call.
func (t turn) field() error {
	a := t.drawArray()
	return t.onGrid(a, func(g *grid.Grid) error {
		stencil := a.drawStencil()
		f, err := grid.NewField[float64](g, stencil)
		if err != nil {
			return err
		}
		fill := func(round int) {
			for i, value := range a.part(g.Block(), stencil.Width, round) {
				f.Data[i] = float64(value)
			}
		}
		fill(0)
		err = inOrder(f.Start, t.performInner, func() error { return f.Wait(t.ctx) })
		if err := t.expect(err, integersOf(f.Data), a.exchanged(g.Block(), stencil, 0)); err != nil {
			return err
		}
		if t.fault.skips(t, "Exchange") {
			return nil
		}
		fill(1)
		err = f.Exchange(t.ctx)
		return t.expect(err, integersOf(f.Data), a.exchanged(g.Block(), stencil, 1))
	})
}

func integersOf(data []float64) []int {
	values := make([]int, len(data))
	for i, value := range data {
		values[i] = unfilled
		if !math.IsNaN(value) {
			values[i] = int(value)
		}
	}
	return values
}

// along does the inner steps among the ranks that differ along some axes only.
func (t turn) along() error {
	a := t.drawArray()
	return t.onGrid(a, func(g *grid.Grid) (err error) {
		axes := a.random.Perm(len(a.shape))[:a.random.IntN(len(a.shape)+1)]
		var members []int
		for rank, member := range t.c.WorldRanks() {
			coords := coordsOf(g.Cuts(), rank)
			for _, axis := range axes {
				coords[axis] = g.Coords()[axis]
			}
			if slices.Equal(coords, g.Coords()) {
				members = append(members, member)
			}
		}
		inner := t
		if inner.c, err = g.Along(axes...); err != nil {
			return err
		}
		defer t.cleanUp(&err, inner.c.Free)
		inner.path += fmt.Sprint("-along", members[0])
		return t.expect(inner.performInner(), inner.c.WorldRanks(), members)
	})
}

// newPlan moves irregular pieces of the array, or of a part of it, to ranks that want any of that, all, or nothing.
func (t turn) newPlan() error {
	a := t.drawArray()
	whole := file.Block{Shape: a.shape, Start: make([]int, len(a.shape)), Count: a.shape}
	held := pick(a.random, whole, whole, drawPart(a.random, whole))
	haves, wants := drawPieces(a.random, held, t.c.Size()), drawPieces(a.random, held, t.c.Size())
	for rank, piece := range wants {
		wants[rank] = pick(a.random, piece, piece, drawPart(a.random, held), held, narrowed(held, 0, 0, 0), file.Block{})
	}
	have, want := haves[t.rank()], wants[t.rank()]
	p, err := grid.NewPlan[int](t.c, have, want)
	if err != nil {
		return err
	}
	return t.runTwice(p, func(round int) (from, to []int) { return a.part(have, 0, round), a.part(want, 0, round) })
}

// planTo moves a field to one of another layout and width.
func (t turn) planTo() error {
	a := t.drawArray()
	return t.onGrid(a, func(source *grid.Grid) error {
		return t.onGrid(a, func(target *grid.Grid) error {
			have, want := a.drawStencil(), a.drawStencil()
			f, err := grid.NewField[int](source, have)
			if err != nil {
				return err
			}
			other, err := grid.NewField[int](target, want)
			if err != nil {
				return err
			}
			p, err := f.PlanTo(other)
			if err != nil {
				return err
			}
			return t.runTwice(p, func(round int) (from, to []int) {
				return a.part(source.Block(), have.Width, round), a.part(target.Block(), want.Width, round)
			})
		})
	})
}

// runTwice runs a plan before and after the inner steps, and frees it. Parts gives a round's input and its right result.
func (t turn) runTwice(p *grid.Plan[int], parts func(round int) (from, to []int)) (err error) {
	defer t.cleanUp(&err, p.Free)
	run := func(round int) error {
		from, want := parts(round)
		got := slices.Repeat([]int{untouched}, len(want))
		return t.expect(p.Run(t.ctx, from, got), got, want)
	}
	// Only the last Run is skipped, so that mpiguard must notice it, and no check of the data can.
	if err := inOrder(func() error { return run(0) }, t.performInner); err != nil || t.c.Size() > 1 && t.fault.skips(t, "Run") {
		return err
	}
	return run(1)
}
