package grids

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

type gridCase struct {
	shape    []int
	periodic []bool
	stencil  grid.Stencil
}

// anyLayout gives each prime factor of the ranks to some axis, and cuts that anywhere, so that blocks may be empty.
func anyLayout(shape []int, ranks int) *rapid.Generator[grid.Config] {
	return rapid.Custom(func(t *rapid.T) grid.Config {
		along, cuts := slices.Repeat([]int{1}, len(shape)), make([][]int, len(shape))
		for factor, left := 2, ranks; left > 1; factor++ {
			for ; left%factor == 0; left /= factor {
				along[rapid.IntRange(0, len(shape)-1).Draw(t, "axis")] *= factor
			}
		}
		for axis, length := range shape {
			cuts[axis] = append(rapid.SliceOfN(rapid.IntRange(0, length), along[axis]-1, along[axis]-1).Draw(t, "cuts"), 0, length)
			slices.Sort(cuts[axis])
		}
		return grid.Config{Cuts: cuts}
	})
}

var gridCases = rapid.Custom(func(t *rapid.T) gridCase {
	shape := rapid.SliceOfN(rapid.IntRange(1, 9), 1, 4).Draw(t, "shape")
	stencil := grid.Stencil{Width: rapid.SampledFrom([]int{1, 1, 2, 3, 0, 9 - 2*len(shape)}).Draw(t, "width"), Corners: rapid.Bool().Draw(t, "corners")}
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
			i = (i + 10*k.shape[axis]) % k.shape[axis]
		}
		if i < 0 || i >= k.shape[axis] {
			return -1
		}
		index = index*k.shape[axis] + i
	}
	return index
}

// checkOn exchanges a field of the grid, and frees both.
func (k gridCase) checkOn(t *testing.T, g *grid.Grid) {
	f, block, rank := harness.Get(grid.NewField[[3]int32](g, k.stencil)), g.Block(), g.Comm().Rank()
	for round := range int32(2) {
		eachCell(block, 0, func(cell []int) { *f.At(cell...) = [3]int32{int32(k.serial(cell)) + 1, int32(rank), round} })
		require.NoError(t, f.Start())
		eachCell(block, 0, func(cell []int) { f.At(cell...)[2] = -1 })
		require.NoError(t, f.Wait(context.Background()))
		eachCell(block, k.stencil.Width, func(cell []int) {
			outside := 0
			for axis, i := range cell {
				outside += harness.Truth[int](i < block.Start[axis] || i >= block.Start[axis]+block.Count[axis])
			}
			want := [3]int32{int32(k.serial(cell)) + 1, int32(g.Owner(cell...)), round}
			if outside == 0 {
				want[2] = -1
			} else if k.serial(cell) < 0 || outside > 1 && !k.stencil.Corners {
				want = [3]int32{}
			}
			last := len(cell) - 1
			if &f.Row(cell[:last]...)[cell[last]-block.Start[last]+k.stencil.Width] != f.At(cell...) {
				require.Fail(t, "a row is wrong", "%+v: %v", k, cell)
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
	require.NoError(t, g.Free())
}

func TestFieldsAgreeWithASerialArray(t *testing.T) {
	t.Parallel()
	for ranks, cases := range map[int]int{1: 60, 2: 60, 3: 8, 6: 6} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			harness.OnRanks(t, ranks, func(t *testing.T, world *comm.Comm) {
				for seed := range cases {
					k, layout := gridCases.Example(seed), grid.Config{}
					if seed%2 == 0 || slices.Max(k.shape) < ranks {
						layout = anyLayout(k.shape, ranks).Example(seed)
					}
					k.checkOn(t, harness.Get(layout.New(world, k.shape, k.periodic)))
				}
				for _, k := range wideStencils {
					k.checkOn(t, harness.Get(grid.New(world, k.shape, k.periodic)))
				}
			})
		})
	}
}

// wideStencils are wider than a block, or than the array.
var wideStencils = []gridCase{
	{[]int{32, 32, 1}, []bool{false, false, true}, grid.Stencil{Width: 2}},
	{[]int{11, 7}, []bool{true, true}, grid.Stencil{Width: 2, Corners: true}},
	{[]int{12, 12}, []bool{true, true}, grid.Stencil{Width: 4}},
	{[]int{6, 2}, []bool{true, true}, grid.Stencil{Width: 15, Corners: true}},
}

func TestLayoutFollowsTheShape(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 9, func(t *testing.T, world *comm.Comm) {
		rank := world.Rank()
		thin, square := harness.Get(grid.New(world, []int{1000, 2}, nil)), harness.Get(grid.New(world, []int{30, 30}, []bool{true, false}))
		assert.Equal(t, []int{111 + harness.Truth[int](rank == 0), 2}, thin.Block().Count)
		assert.Equal(t, file.Block{Shape: []int{30, 30}, Start: []int{rank / 3 * 10, rank % 3 * 10}, Count: []int{10, 10}}, square.Block())
		source, dest := square.Shift(0, 1)
		assert.Equal(t, []int{(rank + 6) % 9, (rank + 3) % 9}, []int{source, dest})
		_, dest = square.Shift(1, 1)
		assert.Equal(t, []int{rank + 1, rank + 1, comm.ProcNull}[rank%3], dest)
		require.NoError(t, errors.Join(thin.Free(), square.Free()))
	})
}

func TestConfigFixesTheLayout(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 6, func(t *testing.T, world *comm.Comm) {
		rank, shape := world.Rank(), []int{7, 100, 10}
		for _, c := range []struct {
			config grid.Config
			cuts   [][]int
		}{
			{grid.Config{Ranks: []int{3, 1, 2}}, [][]int{{0, 3, 5, 7}, {0, 100}, {0, 5, 10}}},
			{grid.Config{Ranks: []int{3, 0, 0}}, [][]int{{0, 3, 5, 7}, {0, 50, 100}, {0, 10}}},
			{grid.Config{Ranks: []int{3, 1, 0}, Cuts: [][]int{{0, 7, 7, 7}, nil, nil}}, [][]int{{0, 7, 7, 7}, {0, 100}, {0, 5, 10}}},
		} {
			g := harness.Get(c.config.New(world, shape, nil))
			g.Cuts()[0][1], g.Coords()[0] = -1, -1
			assert.Equal(t, c.cuts, g.Cuts())
			assert.Equal(t, rank/2, g.Coords()[0])
			assert.Equal(t, c.cuts[0][rank/2], g.Block().Start[0])
			for _, along := range []struct{ axes, members []int }{
				{[]int{0}, []int{rank % 2, rank%2 + 2, rank%2 + 4}}, {[]int{2, 1}, []int{rank &^ 1, rank | 1}}, {nil, []int{rank}},
			} {
				line := harness.Get(g.Along(along.axes...))
				assert.Equal(t, along.members, line.WorldRanks())
				require.NoError(t, errors.Join(line.Barrier(), line.Free()))
			}
			require.NoError(t, g.Free())
		}

		unfit := map[string]grid.Config{
			`\[2 2 2\].*product.* 6 ranks`: {Ranks: []int{2, 2, 2}},
			`\[4 0 0\].*zeros.* 6 ranks`:   {Ranks: []int{4, 0, 0}},
			`\[6\].* 3 axes`:               {Ranks: []int{6}},
			`below 0`:                      {Ranks: []int{-1, -6, 1}},
			` 8 along axis 0.* 7 cells`:    {Ranks: []int{8, 0, 0}},
			`1 lists`:                      {Cuts: [][]int{{0, 7}}},
			`\[0 6\].* 0 to 7`:             {Cuts: [][]int{{0, 6}, nil, nil}},
			`\[0 5 4 7\].*falling`:         {Cuts: [][]int{{0, 5, 4, 7}, nil, nil}},
			`3 along axis 0.* 2 blocks`:    {Ranks: []int{3, 0, 0}, Cuts: [][]int{{0, 1, 7}, nil, nil}},
		}
		for _, text := range slices.Sorted(maps.Keys(unfit)) {
			var config grid.Config
			if rank == 4 {
				config = unfit[text]
			}
			err := harness.Second(config.New(world, shape, nil))
			assert.ErrorIs(t, err, errhandler.ErrDims)
			assert.Regexp(t, text, err)
		}
		assert.ErrorIs(t, harness.Second(grid.Config{Cuts: [][]int{{0, rank, 7}, nil, nil}}.New(world, shape, nil)), errhandler.ErrNotSame)
		g := harness.Get(grid.New(world, shape, nil))
		assert.ErrorIs(t, harness.Second(g.Along(3)), errhandler.ErrDims)
		assert.ErrorIs(t, harness.Second(g.Along(1, 1)), errhandler.ErrDims)
		assert.ErrorIs(t, harness.Second(g.Along(rank%2)), errhandler.ErrNotSame)
		assert.ErrorIs(t, harness.Second(grid.NewField[int](g, grid.Stencil{Width: math.MaxInt})), errhandler.ErrNoMem)
		require.NoError(t, g.Free())
	})
}

func TestGridMistakes(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		g := harness.Get(grid.New(world, []int{5}, []bool{true}))
		a, b := harness.Get(grid.NewField[int](g, grid.Stencil{Width: 1})), harness.Get(grid.NewField[int](g, grid.Stencil{Width: 2}))
		for class, errs := range [][]error{
			{harness.Second(grid.New(world, []int{1, 1}, nil)), harness.Second(grid.New(world, nil, nil)), harness.Second(grid.New(world, []int{4}, []bool{true, true}))},
			{harness.Second(grid.New(world, []int{4 + world.Rank()}, nil)), harness.Second(grid.New(world, []int{4}, []bool{world.Rank() == 0})), harness.Second(grid.NewField[int](g, grid.Stencil{Width: world.Rank()}))},
			{harness.Second(grid.NewField[string](g, grid.Stencil{}))},
		} {
			for i, err := range errs {
				assert.ErrorIs(t, err, []errhandler.Class{errhandler.ErrDims, errhandler.ErrNotSame, errhandler.ErrType}[class], "case %d", i)
			}
		}
		assert.Panics(t, func() { a.At(g.Block().Start[0] - 2) })
		assert.Panics(t, func() { a.Row(0) })

		*a.At(g.Block().Start[0]), *b.At(g.Block().Start[0]) = 1, 2
		first, other := a, b
		if world.Rank() == 1 {
			first, other = b, a
		}
		require.NoError(t, first.Start())
		brief, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, first.Wait(brief))
		assert.ErrorIs(t, first.Start(), errhandler.ErrRequest)
		assert.ErrorIs(t, first.Free(), errhandler.ErrRequest)
		require.NoError(t, errors.Join(world.Barrier(), other.Exchange(context.Background()), first.Wait(context.Background())))
		end := g.Block().Start[0] + g.Block().Count[0]
		assert.Equal(t, []int{1, 2}, []int{*a.At(end), *b.At(end)}, "fields that start in different orders do not cross")
		require.NoError(t, errors.Join(a.Free(), g.Free()))
		assert.ErrorIs(t, b.Exchange(context.Background()), errhandler.ErrFreed)
		assert.ErrorIs(t, b.SetName("b"), errhandler.ErrFreed)
		assert.ErrorIs(t, g.Free(), errhandler.ErrFreed)
	})
}

var skipsAnExchange = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	f := harness.Get(grid.NewField[float64](harness.Get(grid.New(world, []int{8}, nil)), grid.Stencil{Width: 1})) // at: field
	if world.Rank() == 0 && harness.Arg(0) == "skip" {
		return nil
	}
	return f.Exchange(ctx) // at: exchange
}, mpi.WithParam("check", "on"))

// skipsWithAnEmptyBlock has a rank 1 that nobody waits for, as it only receives.
var skipsWithAnEmptyBlock = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	g := harness.Get(grid.Config{Cuts: [][]int{{0, 4, 4}}}.New(world, []int{4}, nil))
	f := harness.Get(grid.NewField[float64](g, grid.Stencil{Width: 1})) // at: unequal
	if world.Rank() == 0 {
		harness.Must(f.Exchange(ctx))
	}
	return g.Free()
})

// stopsInAnExchange has rank 0 begin an exchange that its context ends, and that rank 1 never begins.
var stopsInAnExchange = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	f := harness.Get(grid.NewField[float64](harness.Get(grid.New(world, []int{8}, nil)), grid.Stencil{Width: 1}))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	if world.Rank() == 0 && !errors.Is(f.Exchange(ended), context.Canceled) {
		return harness.ErrDiverged
	}
	return checkpoint.Save(world, harness.Arg(0), f.Item("u"))
})

// Marks: long, logic.
func TestUnequalExchanges(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, skipsWithAnEmptyBlock).Exits(1).Says(`"field at ` + harness.Place("unequal"))
	harness.Launch(t, 2, stopsInAnExchange.With(t.TempDir()+"/state")).Exits(0).Says("leak: Exchange .* never completed")
}

var exchangesAnotherField = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	g := harness.Get(grid.Config{Ranks: []int{2, 2, 1}}.New(world, []int{8, 8, 8}, []bool{true, true, true}))
	var fields [3]*grid.Field[float64]
	for i := range fields {
		fields[i] = harness.Get(grid.NewField[float64](g, grid.Stencil{Width: 1, Corners: true})) // at: fields
	}
	harness.Must(fields[2].SetName("pressure"))
	return fields[[]int{1, 1, 2, 0}[world.Rank()]].Exchange(ctx) // at: another
}, mpi.WithParam("hang_timeout", "1s"))

func TestGridInReports(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, skipsAnExchange.With("skip")).Exits(3).Says(`from 0.* on "field at ` + harness.Place("field") + `".*` + harness.Place("exchange"))
	harness.Launch(t, 2, skipsAnExchange.With("leak")).Exits(0).Says(`leak: the communicator "field at ` + harness.Place("field"))
	harness.Launch(t, 4, exchangesAnotherField).Exits(3).Times(3, "Exchange from").Says(
		`ranks 0-1 +Exchange from 2-3 on "field at `+harness.Place("fields")+` \(2\)".*`+harness.Place("another"),
		`rank 2 +Exchange from 0-1,3 on "pressure"`, `rank 3 +Exchange from 0-2 on "field at `+harness.Place("fields")+`"`, "cycle")
}
