package main

import (
	"fmt"
	"math"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

// level is the five-point equation on the inner points of one grid. The ghosts
// beyond the square's edges stay zero, which is the boundary condition.
type level struct {
	grid *grid.Grid
	// h is the distance between points.
	h float64
	// u is the solution, b the right-hand side and r the residual. The last two include a factor of h*h.
	u, b, r *grid.Field[float64]
	// This rank has the rows from top to before bottom, and so many columns from left on.
	// A Row begins with a ghost, so these columns have the indices 1 to columns in it.
	top, bottom, left, columns int
	// coarser has every second point, or is nil if this level has only one.
	coarser *level
}

// newLevel makes a level with so many points along each side, and all coarser ones.
func newLevel(c *comm.Comm, side int, layout grid.Config) (*level, error) {
	g, err := layout.New(c, []int{side, side}, nil)
	if err != nil {
		return nil, err
	}
	block := g.Block()
	l := &level{grid: g, h: 1 / float64(side+1)}
	l.top, l.bottom, l.left, l.columns = block.Start[0], block.Start[0]+block.Count[0], block.Start[1], block.Count[1]
	l.u, err = newField(g, "solution")
	if err != nil {
		return nil, err
	}
	l.b, err = newField(g, "right-hand side")
	if err != nil {
		return nil, err
	}
	l.r, err = newField(g, "residual")
	if err != nil {
		return nil, err
	}
	if side > 1 {
		l.coarser, err = newLevel(c, side/2, grid.Config{Cuts: halved(g.Cuts())})
	}
	return l, err
}

// newField gives the field a name by which a hang report can tell the levels apart.
func newField(g *grid.Grid, name string) (*grid.Field[float64], error) {
	f, err := grid.NewField[float64](g, grid.Stencil{Width: 1, Corners: true})
	if err != nil {
		return nil, err
	}
	return f, f.SetName(fmt.Sprint(name, " on ", g.Block().Shape))
}

// halved gives the coarse point i to the rank that has the fine point 2i+1, which lies in the same place. A transfer
// between levels then needs only ghosts. On the coarsest levels some cuts become equal, and those ranks' blocks are empty.
func halved(cuts [][]int) [][]int {
	for _, along := range cuts {
		for i := range along {
			along[i] /= 2
		}
	}
	return cuts
}

// point returns where the element k of row i lies in the square.
func (l *level) point(i, k int) (x, y float64) { return float64(i+1) * l.h, float64(l.left+k) * l.h }

// norm is the L2 norm. Its sum is exact, since a plain one would round differently for each layout.
func (l *level) norm(f *grid.Field[float64]) (float64, error) {
	var sum comm.ExactSum
	for i := l.top; i < l.bottom; i++ {
		own := f.Row(i)[1 : 1+l.columns]
		sum.AddProducts(own, own)
	}
	squares, err := sum.Allreduce(l.grid.Comm())
	return l.h * math.Sqrt(squares), err
}

// free ends this level and the coarser ones.
func (l *level) free() error {
	err := l.grid.Free()
	if err != nil || l.coarser == nil {
		return err
	}
	return l.coarser.free()
}
