package tests

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
)

type gridCase struct {
	shape    []int
	periodic []bool
	stencil  grid.Stencil
}

var gridCases = rapid.Custom(func(t *rapid.T) gridCase {
	shape := rapid.SliceOfN(rapid.IntRange(1, 9), 1, 4).Draw(t, "shape")
	stencil := grid.Stencil{Width: rapid.SampledFrom([]int{1, 1, 1, 2, 0}).Draw(t, "width"), Corners: rapid.Bool().Draw(t, "corners")}
	return gridCase{shape, rapid.SliceOfN(rapid.Bool(), len(shape), len(shape)).Draw(t, "periodic"), stencil}
})

// eachCell visits a block and so many cells around it.
func eachCell(b file.Block, margin int, visit func(cell []int), outer ...int) {
	axis := len(outer)
	if axis == len(b.Count) {
		visit(outer)
		return
	}
	for i := b.Start[axis] - margin; i < b.Start[axis]+b.Count[axis]+margin; i++ {
		eachCell(b, margin, visit, append(outer, i)...)
	}
}

// serial returns a cell's index in the whole array, or -1 beyond an edge.
func (k gridCase) serial(cell []int) (index int) {
	for axis, i := range cell {
		if k.periodic[axis] {
			i = (i + k.shape[axis]) % k.shape[axis]
		}
		if i < 0 || i >= k.shape[axis] {
			return -1
		}
		index = index*k.shape[axis] + i
	}
	return index
}

func (k gridCase) check(t *testing.T, g *grid.Grid, f *grid.Field[[3]int32]) {
	block, rank := g.Block(), g.Comm().Rank()
	for round := range int32(2) {
		eachCell(block, 0, func(cell []int) { *f.At(cell...) = [3]int32{int32(k.serial(cell)) + 1, int32(rank), round} })
		require.NoError(t, f.Start())
		eachCell(block, 0, func(cell []int) { f.At(cell...)[2] = -1 })
		require.NoError(t, f.Wait(background))
		eachCell(block, k.stencil.Width, func(cell []int) {
			outside := 0
			for axis, i := range cell {
				outside += truth[int](i < block.Start[axis] || i >= block.Start[axis]+block.Count[axis])
			}
			want := [3]int32{int32(k.serial(cell)) + 1, int32(g.Owner(cell...)), round}
			if outside == 0 {
				want[2] = -1
			} else if k.serial(cell) < 0 || outside > 1 && !k.stencil.Corners {
				want = [3]int32{}
			}
			if want != *f.At(cell...) || (k.serial(cell) < 0) != (g.Owner(cell...) == comm.ProcNull) {
				require.Fail(t, "a cell is wrong", "%+v: %v has %v, not %v", k, cell, *f.At(cell...), want)
			}
		})
	}
	cells, whole := []int{0}, 1
	eachCell(block, 0, func([]int) { cells[0]++ })
	for _, extent := range k.shape {
		whole *= extent
	}
	require.NoError(t, comm.Allreduce(g.Comm(), cells, cells, comm.Sum))
	require.Equal(t, whole, cells[0])
}

func TestFieldsAgreeWithASerialArray(t *testing.T) {
	t.Parallel()
	for ranks, cases := range map[int]int{1: 100, 2: 100, 3: 8, 6: 6} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			onRanks(t, ranks, func(t *testing.T, world *comm.Comm) {
				for seed, checked := 0, 0; checked < cases; seed++ {
					k := gridCases.Example(seed)
					if slices.Min(k.shape) < k.stencil.Width || slices.Max(k.shape) < ranks {
						continue
					}
					g := get(grid.New(world, k.shape, k.periodic))
					if f, err := grid.NewField[[3]int32](g, k.stencil); err == nil {
						k.check(t, g, f)
						checked++
					} else {
						require.ErrorIs(t, err, errhandler.ErrDims)
						require.Equal(t, 2, k.stencil.Width)
					}
					require.NoError(t, g.Free())
				}
			})
		})
	}
}

func TestLayoutFollowsTheShape(t *testing.T) {
	t.Parallel()
	onRanks(t, 9, func(t *testing.T, world *comm.Comm) {
		rank := world.Rank()
		thin, square := get(grid.New(world, []int{1000, 2}, nil)), get(grid.New(world, []int{30, 30}, []bool{true, false}))
		assert.Equal(t, []int{111 + truth[int](rank == 0), 2}, thin.Block().Count)
		assert.Equal(t, file.Block{Shape: []int{30, 30}, Start: []int{rank / 3 * 10, rank % 3 * 10}, Count: []int{10, 10}}, square.Block())
		source, dest := square.Shift(0, 1)
		assert.Equal(t, []int{(rank + 6) % 9, (rank + 3) % 9}, []int{source, dest})
		_, dest = square.Shift(1, 1)
		assert.Equal(t, []int{rank + 1, rank + 1, comm.ProcNull}[rank%3], dest)
		require.NoError(t, errors.Join(thin.Free(), square.Free()))
	})
}

func TestGridMistakes(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		g := get(grid.New(world, []int{5}, []bool{true}))
		a, b := get(grid.NewField[int](g, grid.Stencil{Width: 1})), get(grid.NewField[int](g, grid.Stencil{Width: 2}))
		for class, errs := range [][]error{
			{second(grid.New(world, []int{1, 1}, nil)), second(grid.New(world, nil, nil)), second(grid.New(world, []int{4}, []bool{true, true}))},
			{second(grid.New(world, []int{4 + world.Rank()}, nil)), second(grid.New(world, []int{4}, []bool{world.Rank() == 0})), second(grid.NewField[int](g, grid.Stencil{Width: world.Rank()}))},
			{second(grid.NewField[string](g, grid.Stencil{}))},
		} {
			for i, err := range errs {
				assert.ErrorIs(t, err, []errhandler.Class{errhandler.ErrDims, errhandler.ErrNotSame, errhandler.ErrType}[class], "case %d", i)
			}
		}
		assert.Panics(t, func() { a.At(g.Block().Start[0] - 2) })

		*a.At(g.Block().Start[0]), *b.At(g.Block().Start[0]) = 1, 2
		first, other := a, b
		if world.Rank() == 1 {
			first, other = b, a
		}
		require.NoError(t, first.Start())
		brief, cancel := context.WithTimeout(background, 20*time.Millisecond)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, first.Wait(brief))
		assert.ErrorIs(t, first.Start(), errhandler.ErrRequest)
		assert.ErrorIs(t, first.Free(), errhandler.ErrRequest)
		require.NoError(t, errors.Join(world.Barrier(), other.Exchange(background), first.Wait(background)))
		end := g.Block().Start[0] + g.Block().Count[0]
		assert.Equal(t, []int{1, 2}, []int{*a.At(end), *b.At(end)}, "fields that start in different orders do not cross")
		require.NoError(t, errors.Join(a.Free(), g.Free()))
		assert.ErrorIs(t, b.Exchange(background), errhandler.ErrFreed)
		assert.ErrorIs(t, g.Free(), errhandler.ErrFreed)
	})
}

var skipsAnExchange = defineRun(func(ctx context.Context, world *comm.Comm) error {
	f := get(grid.NewField[float64](get(grid.New(world, []int{8}, nil)), grid.Stencil{Width: 1})) // at: field
	if world.Rank() == 0 && arg(0) == "skip" {
		return nil
	}
	return f.Exchange(ctx) // at: exchange
}, mpi.WithParam("check", "on"))

func TestGridInReports(t *testing.T) {
	t.Parallel()
	launch(t, 2, skipsAnExchange.with("skip")).exits(3).says(`from 0.* on "field at ` + place("field") + `".*` + place("exchange"))
	launch(t, 2, skipsAnExchange.with("leak")).exits(0).says(`leak: the communicator "field at ` + place("field"))
}
