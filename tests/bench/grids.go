package main

// #include "grids.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

var (
	fieldSides     = []int{16, 32, 64, 128}
	transposedAxes = []int{1, 2}
)

type halo struct {
	side    int
	corners bool
}

func halos() (all []halo) {
	for _, side := range fieldSides {
		all = append(all, halo{side, false}, halo{side, true})
	}
	return all
}

func (h halo) String() string {
	return fmt.Sprintf("A halo of %d³%s", h.side, map[bool]string{true: " with corners"}[h.corners])
}

func measureGrids(world *comm.Comm) {
	for _, h := range halos() {
		h.measure(world)
	}
	for _, axis := range transposedAxes {
		transpose(world, axis)
	}
	for _, side := range fieldSides {
		sweep(world, side)
	}
}

func ones(g *grid.Grid, s grid.Stencil) *grid.Field[float64] {
	f := get(grid.NewField[float64](g, s))
	f.Data = slices.Repeat([]float64{1}, len(f.Data))
	return f
}

// measure gives each rank a cube of a periodic array.
func (h halo) measure(world *comm.Comm) {
	g := get(grid.Config{Ranks: []int{2, 1, 1}}.New(world, []int{2 * h.side, h.side, h.side}, []bool{true, true, true}))
	f, times := ones(g, grid.Stencil{Width: 1, Corners: h.corners}), max(20_000/(h.side*h.side), 2)
	C.cube_init(C.int(h.side), map[bool]C.int{true: 1}[h.corners], C.int(world.Rank()))
	race(world, h.String(), 51, times, contenders{
		"C": func() { C.cube_loop(C.int(times)) },
		ours: func() {
			for range times {
				must(f.Exchange(context.Background()))
			}
		},
	})
	C.cube_free()
	must(g.Free())
}

func transposeName(axis int) string {
	return fmt.Sprintf("A transpose of 256³, from axis 0 to %d", axis)
}

func transpose(world *comm.Comm, axis int) {
	const side = 256
	slabs := func(axis int) *grid.Grid {
		ranks := []int{1, 1, 1}
		ranks[axis] = 2
		return get(grid.Config{Ranks: ranks}.New(world, []int{side, side, side}, nil))
	}
	have, want := slabs(0), slabs(axis)
	from, to := ones(have, grid.Stencil{}).Data, ones(want, grid.Stencil{}).Data
	plan := get(grid.NewPlan[float64](world, have.Block(), want.Block()))
	C.transpose_init(side, C.int(axis))
	race(world, transposeName(axis), 21, 1, contenders{
		"C":  func() { C.transpose_run((*C.double)(&from[0]), (*C.double)(&to[0])) },
		ours: func() { must(plan.Run(context.Background(), from, to)) },
	})
	C.transpose_free()
	must(errors.Join(plan.Free(), have.Free(), want.Free()))
}

func sweep(world *comm.Comm, side int) {
	g := get(grid.New(mpi.Self(), []int{side, side, side}, nil))
	u, next, times := ones(g, grid.Stencil{Width: 1}), ones(g, grid.Stencil{Width: 1}), max(500_000/(side*side*side), 1)
	repeated := func(once func(u, next *grid.Field[float64], side int)) func() {
		return func() {
			for range times {
				once(u, next, side)
			}
		}
	}
	race(world, fmt.Sprint("sweep ", side), 31, times, contenders{"Data": repeated(sweepData), ours: repeated(sweepRows)})
	must(g.Free())
}

func sweepData(u, next *grid.Field[float64], side int) {
	in, out, x, y := u.Data, next.Data, u.Strides[0], u.Strides[1]
	for i := 1; i <= side; i++ {
		for j := 1; j <= side; j++ {
			for at, end := i*x+j*y+1, i*x+j*y+side; at <= end; at++ {
				out[at] = (in[at-x] + in[at+x] + in[at-y] + in[at+y] + in[at-1] + in[at+1] + in[at]) * (1.0 / 7)
			}
		}
	}
}

func sweepRows(u, next *grid.Field[float64], side int) {
	for i := range side {
		for j := range side {
			in := u.Row(i, j)
			n := len(in)
			out, north, south, west, east := next.Row(i, j)[:n], u.Row(i-1, j)[:n], u.Row(i+1, j)[:n], u.Row(i, j-1)[:n], u.Row(i, j+1)[:n]
			for k := 1; k < n-1; k++ {
				out[k] = (north[k] + south[k] + west[k] + east[k] + in[k-1] + in[k+1] + in[k]) * (1.0 / 7)
			}
		}
	}
}
