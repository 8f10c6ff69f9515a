package grids

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// checkPlan moves each cell's index, twice and between new slices.
func checkPlan(t *testing.T, c *comm.Comm, have, want file.Block) {
	cellsOf := func(b file.Block, round int32) (cells []int32) {
		if b.Shape != nil {
			cells = harness.Indices(b)
		}
		for i := range cells {
			cells[i] += round
		}
		return cells
	}
	plan := harness.Get(grid.NewPlan[int32](c, have, want))
	for round := int32(1); round <= 2; round++ {
		to := cellsOf(want, -9)
		require.NoError(t, plan.Run(context.Background(), cellsOf(have, round), to))
		require.True(t, slices.Equal(cellsOf(want, round), to), "from %v to %v", have, want)
	}
	require.NoError(t, plan.Free())
}

// planCases gives each rank an irregular have, and a want that may overlap any other.
func planCases(ranks int) *rapid.Generator[[2][]file.Block] {
	return rapid.Custom(func(t *rapid.T) [2][]file.Block {
		shape, wants := rapid.SliceOfN(rapid.IntRange(1, 7), 1, 5).Draw(t, "shape"), make([]file.Block, ranks)
		for rank := range wants {
			wants[rank] = harness.CutUp(t, shape, rapid.IntRange(1, 3).Draw(t, "pieces"))[0]
		}
		return [2][]file.Block{harness.CutUp(t, shape, ranks), wants}
	})
}

func TestPlansAgreeWithASerialArray(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, world *comm.Comm) {
		for seed := range 48 / world.Size() {
			k := planCases(world.Size()).Example(seed)
			checkPlan(t, world, k[0][world.Rank()], k[1][world.Rank()])
		}
		// The library gets these as datatypes of one to three loops, except the last, whose rows are short.
		for _, shape := range [][]int{{600, 1200}, {18, 60, 600}, {6, 6, 18, 600}, {60, 600, 12}} {
			have, want := harness.Slab(world, 0, shape...), harness.Slab(world, len(shape)-1, shape...)
			for axis := 1; axis < len(shape)-1; axis++ {
				want.Start[axis], want.Count[axis] = 1, shape[axis]-1
			}
			checkPlan(t, world, have, want)
		}
		var whole file.Block
		if world.Rank() == world.Size()-1 {
			whole = harness.Slab(mpi.Self(), 0, 30, 20)
		}
		checkPlan(t, world, harness.Slab(world, 1, 30, 20), whole)
		checkPlan(t, world, whole, harness.Slab(world, 1, 30, 20))
		checkPlan(t, world, whole, whole)
		checkPlan(t, world, file.Block{}, file.Block{})
	})
}

// Marks: long, logic.
func TestFieldsMoveBetweenLayouts(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, world *comm.Comm) {
		path := harness.SharedDir(t, world) + "/state"
		for seed := range 24 / world.Size() {
			k := gridCases.Example(seed)
			var grids [2]*grid.Grid
			var fields [2]*grid.Field[int]
			for i := range fields {
				grids[i] = harness.Get(anyLayout(k.shape, world.Size()).Example(2*seed+i).New(world, k.shape, k.periodic))
				fields[i] = harness.Get(grid.NewField[int](grids[i], grid.Stencil{Width: (seed + i) % 3}))
				eachCell(grids[i].Block(), 0, func(cell []int) { *fields[i].At(cell...) = k.serial(cell) + 1 })
			}
			from, to, expected := fields[0], fields[1], slices.Clone(fields[1].Data)
			plan := harness.Get(from.PlanTo(to))
			clear(to.Data)
			require.NoError(t, plan.Run(context.Background(), from.Data, to.Data))
			require.Equal(t, expected, to.Data, "%+v", k)

			clear(to.Data)
			require.NoError(t, errors.Join(checkpoint.Save(world, path, from.Item("u")), checkpoint.Load(world, path, to.Item("u"))))
			require.Equal(t, expected, to.Data, "%+v", k)
			require.NoError(t, errors.Join(grids[0].Free(), grids[1].Free(), plan.Free()))
		}
	})
}

func TestPlanMistakes(t *testing.T) {
	t.Parallel()
	mpitest.Config{Inject: "call=NewPlan rank=1 do=ErrQuota; call=Plan.Run do=ErrQuota"}.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		c, heard := harness.Listen(world)
		rank := c.Rank()
		span := func(start, count int) file.Block {
			return file.Block{Shape: []int{9}, Start: []int{start}, Count: []int{count}}
		}
		own, next := span(3*rank, 3), span((3*rank+3)%9, 3)
		plan := func(have, want file.Block) error { return harness.Second(grid.NewPlan[int](c, have, want)) }
		cases := []struct {
			err   error
			class errhandler.Class
			text  string
		}{
			{plan(own, next), errhandler.ErrQuota, "injected"},
			{plan(span(3*rank-rank/2, 3), file.Block{}), errhandler.ErrDims, `ranks 1 and 2 overlap.*\[5\]`},
			{plan(span(3*rank, 3-rank%2), next), errhandler.ErrDims, `rank 0 wants the cell \[5\], which no rank has`},
			{plan(file.Block{}, own), errhandler.ErrDims, "which no rank has"},
			{plan(own, span(3*rank, 4)), errhandler.ErrArg, "rank 2: .*want: .*do not fit"},
			{plan(own, harness.Slab(c, 0, 3, 3)), errhandler.ErrDims, `\[9\] and \[3 3\]`},
			{plan(harness.Slab(c, 0, 9+rank), file.Block{}), errhandler.ErrNotSame, "shape"},
			{harness.Second(grid.NewPlan[string](c, own, own)), errhandler.ErrType, "string"},
		}
		for _, k := range cases {
			assert.ErrorIs(t, k.err, k.class, k.text)
			assert.Regexp(t, k.text, k.err)
		}

		rows, columns := harness.Get(grid.Config{Ranks: []int{3, 1}}.New(world, []int{3, 3}, nil)), harness.Get(grid.Config{Ranks: []int{1, 3}}.New(world, []int{3, 3}, nil))
		require.NoError(t, rows.Comm().SetErrhandler(errhandler.Return))
		u, v := harness.Get(grid.NewField[int](rows, grid.Stencil{})), harness.Get(grid.NewField[int](columns, grid.Stencil{}))
		transpose := harness.Get(u.PlanTo(v))
		assert.ErrorIs(t, transpose.Run(context.Background(), v.Data, u.Data), errhandler.ErrBuffer)
		assert.ErrorIs(t, harness.Second(u.PlanTo(nil)), errhandler.ErrArg)
		require.NoError(t, errors.Join(transpose.Free(), rows.Free(), columns.Free()))

		p, cells := harness.Get(grid.NewPlan[int](c, own, next)), []int{rank, rank, rank, -1, -1, -1}
		from, to := cells[:3], cells[3:]
		assert.ErrorIs(t, p.Run(context.Background(), from, to), errhandler.ErrQuota)
		assert.ErrorIs(t, p.Run(context.Background(), from, cells[2:]), errhandler.ErrCount)
		assert.ErrorIs(t, p.Run(context.Background(), from, cells[2:5]), errhandler.ErrBuffer)
		assert.Len(t, *heard, len(cases)+3)
		assert.Regexp(t, `^Run on "plan at plans_test.go`, (*heard)[len(cases)])

		if rank == 0 {
			ended, cancel := context.WithCancel(context.Background())
			cancel()
			assert.Equal(t, context.Canceled, p.Run(ended, from, to))
			assert.ErrorIs(t, p.Run(context.Background(), from, make([]int, 3)), errhandler.ErrBuffer)
			assert.ErrorIs(t, p.Free(), errhandler.ErrRequest)
		}
		require.NoError(t, errors.Join(c.Barrier(), c.Free(), p.Run(context.Background(), from, to)))
		assert.Equal(t, slices.Repeat([]int{(rank + 1) % 3}, 3), to)
		assert.ErrorIs(t, p.Run(context.Background(), nil, nil), errhandler.ErrCount, "the plan has kept the handler")
		require.NoError(t, p.Free())
	})
}

func TestPlanNeedsNoBufferForLongRows(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		// Short rows are packed, so their buffer holds the cells that leave. Those that arrive follow each other.
		for i, shape := range [][2]int{{1024, 1024}, {1 << 18, 4}} {
			buffer := []uint64{0, 2 << 20}[i]
			from, to := make([]float64, 1<<19), make([]float64, 1<<19)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			plan := harness.Get(grid.NewPlan[float64](world, harness.Slab(world, 0, shape[:]...), harness.Slab(world, 1, shape[:]...)))
			require.NoError(t, errors.Join(plan.Run(context.Background(), from, to), plan.Free()))
			runtime.ReadMemStats(&after)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, buffer+256<<10)
		}
	})
}

// skipsARun gathers on rank 0. Rank 1 only sends, so nothing waits if rank 0 is the one that skips.
var skipsARun = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	var whole file.Block
	var to []int
	if world.Rank() == 0 {
		whole, to = harness.Slab(mpi.Self(), 0, 2), make([]int, 2)
	}
	plan := harness.Get(grid.NewPlan[int](world, harness.Slab(world, 0, 2), whole)) // at: plan
	if !harness.Among(harness.Arg(0), world.Rank()) {
		harness.Must(plan.Run(ctx, []int{1}, to)) // at: run
	}
	if harness.Arg(1) != "" {
		return checkpoint.Save(world, harness.Arg(1))
	}
	return plan.Free()
})

// Marks: long, logic.
func TestSkippedRunIsNoticed(t *testing.T) {
	t.Parallel()
	name, path := `"plan at `+harness.Place("plan")+`"`, t.TempDir()+"/state"
	harness.Launch(t, 2, skipsARun.With("1", "")).Exits(3).Says(`Run from 1 on ` + name + `.*` + harness.Place("run"))
	harness.Launch(t, 2, skipsARun.With("0", "")).Exits(1).Says(name)
	harness.Launch(t, 2, skipsARun.With("0", path)).Exits(1).Says("Save.*" + name)
	assert.NoFileExists(t, path)
}

// losesARankInAPlan has rank 1 die before the call that it is given, while the others are in it.
var losesARankInAPlan = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(ctx context.Context, c *comm.Comm) error {
		rows := harness.Get(grid.Config{Ranks: []int{0, 1}}.New(c, []int{400, 900}, []bool{true, true}))
		defer func() { _ = rows.Free() }()
		u, columns := harness.Get(grid.NewField[int32](rows, grid.Stencil{Width: 30})), harness.Slab(c, 1, 400, 900)
		var plan *grid.Plan[int32]
		to := make([]int32, 400*columns.Count[1])
		for _, step := range []struct {
			name string
			run  func() error
		}{
			{"NewPlan", func() (err error) { plan, err = grid.NewPlan[int32](c, rows.Block(), columns); return err }},
			{"Run", func() error { return plan.Run(ctx, harness.Indices(rows.Block()), to) }},
			{"Exchange", func() error { return u.Exchange(ctx) }},
		} {
			if world.Rank() == 1 && step.name == harness.Arg(0) {
				harness.Die()
			}
			if err := step.run(); err != nil {
				return err
			}
		}
		fmt.Printf("%d ranks: %v\n", c.Size(), slices.Equal(harness.Indices(columns), to))
		return plan.Free()
	})
})

func TestPlansAndHalosSurviveADeath(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	for _, step := range []string{"NewPlan", "Run", "Exchange"} {
		harness.Launch(t, 4, harness.Tolerant(losesARankInAPlan.With(step))).Recovers().Times(3, "3 ranks: true")
	}
}

// revokesByHand has the neighbours of a dead rank revoke the grid, while the rank beyond them waits in an exchange.
var revokesByHand = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Handled })
	harness.Must(world.SetErrhandler(errhandler.Return))
	g := harness.Get(grid.New(world, []int{4}, nil))
	u := harness.Get(grid.NewField[int](g, grid.Stencil{Width: 1}))
	err := u.Exchange(context.Background())
	if world.Rank() == 0 {
		harness.Die()
	}
	for err == nil {
		err = u.Exchange(context.Background())
	}
	_, _ = ulfm.Revoke(g.Comm()), g.Free()
	survivors := harness.Get(ulfm.Shrink(world))
	fmt.Println("rank", world.Rank(), "is free:", errors.Is(err, errhandler.ErrProcFailed) || errors.Is(err, errhandler.ErrRevoked))
	return survivors.Free()
})

func TestRevokeEndsAnExchange(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 4, harness.Tolerant(revokesByHand)).Exits(0).Times(3, "is free: true")
}

// diesWhileGridsAreMade loses its last rank in each attempt, at whatever point of making a grid the others are then.
var diesWhileGridsAreMade = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if c.Size() == 2 {
			fmt.Println("two are left")
			return nil
		}
		if c.Rank() == c.Size()-1 {
			time.AfterFunc(20*time.Millisecond, harness.Die)
		}
		for {
			g, err := grid.New(c, []int{8}, nil)
			if err == nil {
				err = errors.Join(harness.Second(grid.NewField[int](g, grid.Stencil{Width: 1})), g.Free())
			}
			if err != nil {
				return err
			}
		}
	})
})

func TestDeathWhileACommunicatorIsMade(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 6, harness.Tolerant(diesWhileGridsAreMade)).Recovers().Times(2, "two are left")
}
