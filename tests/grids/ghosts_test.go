package grids

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// cellKind is what an exchange does with a cell.
type cellKind int

const (
	ownCell cellKind = iota
	boundaryGhost
	filledGhost
	unfilledGhost
)

func (k gridCase) kindOf(g *grid.Grid, cell []int) cellKind {
	block, outside := g.Block(), 0
	for axis, i := range cell {
		outside += harness.Truth[int](i < block.Start[axis] || i >= block.Start[axis]+block.Count[axis])
	}
	switch {
	case outside == 0:
		return ownCell
	case k.serial(cell) < 0:
		return boundaryGhost
	case outside == 1 || k.stencil.Corners:
		return filledGhost
	}
	return unfilledGhost
}

var ghostCases = []gridCase{
	{[]int{12}, []bool{false}, grid.Stencil{Width: 2}},
	{[]int{6, 6}, []bool{false, false}, grid.Stencil{Width: 1}},
	{[]int{8, 8}, []bool{true, false}, grid.Stencil{Width: 2}},
	{[]int{6, 6}, []bool{true, false}, grid.Stencil{Width: 1, Corners: true}},
	{[]int{6, 5, 4}, []bool{true, true, true}, grid.Stencil{Width: 1}},
	{[]int{6, 2}, []bool{false, true}, grid.Stencil{Width: 3}},
	{[]int{3, 2, 4, 2}, []bool{false, true, true, false}, grid.Stencil{Width: 1}},
}

// mixedCell has floats of every kind between fields that are none.
type mixedCell struct {
	flag  bool
	small float32
	pairs [2]struct {
		wave complex64
		id   int16
	}
	Mass float64
	spin complex128
}

func newMixedCell(x float64) (c mixedCell) {
	c.flag, c.small, c.Mass, c.spin = true, float32(x), x, complex(x, x)
	for i := range c.pairs {
		c.pairs[i].wave, c.pairs[i].id = complex64(c.spin), 7
	}
	return c
}

// checkNaNs reads Data itself, as an inner loop does. Cells are compared as text, in which a NaN equals another.
func checkNaNs[T any](t *testing.T, k gridCase, g *grid.Grid, cellOf func(float64) T) {
	f := harness.Get(grid.NewField[T](g, k.stencil))
	expect := func(when string, isNaN func(cell []int) bool) {
		index := 0
		eachCell(g.Block(), k.stencil.Width, func(cell []int) {
			want := cellOf(1)
			if isNaN(cell) {
				want = cellOf(math.NaN())
			}
			require.Equal(t, fmt.Sprint(want), fmt.Sprint(f.Data[index]), "%+v: %T at %v %s", k, want, cell, when)
			index++
		})
	}
	isUnfilled := func(cell []int) bool { return k.kindOf(g, cell) == unfilledGhost }
	f.Data = slices.Repeat([]T{cellOf(1)}, len(f.Data))
	require.NoError(t, f.Exchange(context.Background()))
	expect("after Exchange", isUnfilled)

	f.Data = slices.Repeat([]T{cellOf(1)}, len(f.Data))
	require.NoError(t, f.Start())
	expect("after Start", func(cell []int) bool {
		return isUnfilled(cell) || k.kindOf(g, cell) == filledGhost && g.Owner(cell...) != g.Comm().Rank()
	})
	require.NoError(t, f.Wait(context.Background()))
	expect("after Wait", isUnfilled)
}

// checkRefusals uses integers, which have no NaN.
func checkRefusals(t *testing.T, k gridCase, g *grid.Grid, strict bool) {
	f := harness.Get(grid.NewField[int](g, k.stencil))
	expect := func(when string, refused map[cellKind]bool) {
		eachCell(g.Block(), k.stencil.Width, func(cell []int) {
			kind := k.kindOf(g, cell)
			defer func() {
				text, panicked := recover().(string)
				require.Equal(t, refused[kind], panicked, "%+v: %v %s", k, cell, when)
				require.Equal(t, panicked && kind == unfilledGhost, strings.Contains(text, "Corners"), text)
			}()
			*f.At(cell...) = 1
		})
	}
	expect("before any exchange", nil)
	require.NoError(t, f.Start())
	expect("after Start", map[cellKind]bool{filledGhost: true, unfilledGhost: strict})
	require.NoError(t, f.Wait(context.Background()))
	expect("after Wait", map[cellKind]bool{unfilledGhost: strict})
}

func TestGhostsThatAreNotFilled(t *testing.T) {
	for ranks, check := range map[int]string{1: "strict", 4: "off", 6: "strict"} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			t.Setenv("MPIGUARD_CHECK", check)
			harness.OnRanks(t, ranks, func(t *testing.T, world *comm.Comm) {
				for _, k := range ghostCases {
					g := harness.Get(grid.New(world, k.shape, k.periodic))
					checkNaNs(t, k, g, func(x float64) float64 { return x })
					checkNaNs(t, k, g, func(x float64) [2]float32 { return [2]float32{float32(x), float32(x)} })
					checkNaNs(t, k, g, newMixedCell)
					checkRefusals(t, k, g, check == "strict")
					require.NoError(t, g.Free())
				}
			})
		})
	}
}

func TestUnfinishedExchanges(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		g := harness.Get(grid.New(world, []int{2}, []bool{true}))
		f := harness.Get(grid.NewField[float64](g, grid.Stencil{Width: 1}))
		f.Data[1] = 5
		if world.Rank() == 1 {
			require.NoError(t, errors.Join(world.Barrier(), f.Exchange(context.Background()), g.Free()))
			return
		}
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		require.ErrorIs(t, f.Exchange(ended), context.Canceled)
		assert.Equal(t, "[NaN 5 NaN]", fmt.Sprint(f.Data), "a program that drops the error cannot go on with old ghosts")
		assert.Panics(t, func() { f.At(1) })
		assert.Len(t, f.Row(), 3)
		require.NoError(t, world.Barrier())

		started := f.Data
		f.Data = make([]float64, len(started))
		assert.ErrorIs(t, f.Wait(context.Background()), errhandler.ErrBuffer)
		f.Data = started
		require.NoError(t, errors.Join(f.Wait(context.Background()), g.Free()))
		assert.Equal(t, []float64{5, 5, 5}, f.Data)
	})
}
