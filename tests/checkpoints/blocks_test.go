package tests

import (
	"math"
	"os"
	"runtime"
	"slices"
	"testing"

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

// versionTwo must load in every release.
const versionTwo = "../testdata/version2.checkpoint"

type body struct {
	Place  [2]float64
	Charge struct{ Sign, Size int32 }
	id     int
}

type runNotes struct {
	Title  string
	Counts map[string]int
}

// richState is what versionTwo holds, or this rank's share of it.
type richState struct {
	heaviest body
	bodies   []body
	notes    runNotes
	columns  []int32
	block    file.Block
}

func (s *richState) items() []checkpoint.Item {
	return []checkpoint.Item{
		checkpoint.Value("heaviest", &s.heaviest), checkpoint.Share("bodies", &s.bodies),
		checkpoint.Encoded("notes", &s.notes), checkpoint.Block("plate", s.columns, s.block),
	}
}

func savedRichState(c *comm.Comm) *richState {
	bodies := harness.Sequence(5, func(i int) body { return body{Place: [2]float64{float64(i), 0.5}, id: -i} })
	return &richState{bodies[4], shareOf(c, bodies), runNotes{"größe", map[string]int{"a": 1}}, harness.Indices(harness.Slab(c, 1, 2, 3)), harness.Slab(c, 1, 2, 3)}
}

// Marks: short.
func TestCheckpointOfEveryKindOfItem(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		want, path := savedRichState(world), harness.SharedDir(t, world)+"/state"
		require.NoError(t, checkpoint.Save(world, path, want.items()...))
		for _, path := range []string{path, versionTwo} {
			loaded := &richState{bodies: make([]body, 9), notes: runNotes{Counts: map[string]int{"old": 1}}, block: want.block}
			loaded.columns = slices.Clone(want.columns)
			clear(loaded.columns)
			require.NoError(t, checkpoint.Load(world, path, loaded.items()...))
			assert.Equal(t, want, loaded)
			assert.Equal(t, []checkpoint.Entry{
				{Name: "heaviest", Type: "tests.body", Length: 1}, {Name: "bodies", Type: "tests.body", Length: 5},
				{Name: "notes", Type: "encoded tests.runNotes", Length: 1}, {Name: "plate", Type: "int32", Length: 6},
			}, harness.Get(checkpoint.List(world, path)))
		}
	})
}

func TestDamageToVersionTwoTouchesNoItem(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		good, path := harness.Get(os.ReadFile(versionTwo)), t.TempDir()+"/state"
		for i := range good {
			changed := slices.Clone(good)
			changed[i] ^= 1 << (i % 8)
			for _, data := range [][]byte{good[:i], changed} {
				harness.Must(os.WriteFile(path, data, 0o666))
				loaded := &richState{columns: make([]int32, 6), block: harness.Slab(world, 1, 2, 3)}
				require.ErrorIs(t, checkpoint.Load(world, path, loaded.items()...), checkpoint.ErrDamaged)
				require.Equal(t, &richState{columns: make([]int32, 6), block: loaded.block}, loaded)
			}
		}
	})
}

// Marks: long, logic.
func TestBlocksLoadOnAnyDecomposition(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		path := harness.SharedDir(t, world) + "/state"
		roundTrip := func(t require.TestingT, saved, other file.Block) {
			require.NoError(t, checkpoint.Save(world, path, checkpoint.Block("a", harness.Indices(saved), saved)))
			loaded := make([]int32, len(harness.Indices(other)))
			require.NoError(t, checkpoint.Load(world, path, checkpoint.Block("a", loaded, other)))
			require.True(t, slices.Equal(harness.Indices(other), loaded))
			var whole []int32
			require.NoError(t, checkpoint.Load(mpi.Self(), path, checkpoint.Share("a", &whole)))
			require.True(t, slices.Equal(harness.Indices(harness.Slab(mpi.Self(), 0, saved.Shape...)), whole))
		}
		roundTrip(t, harness.Slab(world, 1, 1999, 1801), harness.Slab(world, 0, 1999, 1801)) // It takes several rounds.
		rapid.Check(t, func(t *rapid.T) {
			shape := rapid.SliceOfN(rapid.IntRange(0, 7), 1, 4).Draw(t, "shape")
			roundTrip(t, harness.CutUp(t, shape, 3)[world.Rank()], harness.CutUp(t, shape, 3)[world.Rank()])
		})
	})
}

func TestFieldsInCheckpoints(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 4, func(t *testing.T, world *comm.Comm) {
		path, shape := harness.SharedDir(t, world)+"/state", []int{1500, 4096}
		g := harness.Get(grid.New(world, shape, nil))
		field := harness.Get(grid.NewField[[3]int32](g, grid.Stencil{Width: 2}))
		item := field.Item("u")
		field.Data = slices.Repeat([][3]int32{{-1}}, len(field.Data)) // As a swap of two fields does.
		for _, i := range harness.Indices(g.Block()) {
			field.At(int(i)/shape[1], int(i)%shape[1])[0] = i
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		require.NoError(t, checkpoint.Save(world, path, item))
		runtime.ReadMemStats(&after)
		assert.Less(t, int(after.TotalAlloc-before.TotalAlloc), 12*len(field.Data), "there is no second copy")

		saved := slices.Clone(field.Data)
		field.At(g.Block().Start...)[0] = -7
		require.NoError(t, checkpoint.Load(world, path, item))
		assert.True(t, slices.Equal(saved, field.Data))

		rows := harness.Slab(world, 0, shape...)
		loaded := make([][3]int32, rows.Count[0]*rows.Count[1])
		require.NoError(t, checkpoint.Load(world, path, checkpoint.Block("u", loaded, rows)))
		assert.True(t, slices.EqualFunc(harness.Indices(rows), loaded, func(i int32, cell [3]int32) bool { return cell == [3]int32{i} }))
		require.NoError(t, g.Free())
	})
}

func TestMistakesWithVersionTwo(t *testing.T) {
	t.Setenv("MPIGUARD_VALUE_LIMIT", "1KiB")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		type swapped struct {
			Place  [2]float64
			Charge struct{ Size, Sign int32 }
			id     int
		}
		type renamed body
		path, rank := harness.SharedDir(t, world)+"/state", world.Rank()
		save := func(item checkpoint.Item) error { return checkpoint.Save(world, path, item) }
		load := func(items ...checkpoint.Item) error { return checkpoint.Load(world, versionTwo, items...) }
		line := func(start, count, of int) checkpoint.Item {
			return checkpoint.Block("a", make([]int, count), file.Block{Shape: []int{of}, Start: []int{start}, Count: []int{count}})
		}
		var untouched []body
		for _, c := range []struct {
			err   error
			class errhandler.Class
			text  string
		}{
			{save(line(rank, 2, 4)), errhandler.ErrDims, "overlaps"},
			{save(line(3*rank, 2, 5)), errhandler.ErrDims, "gap"},
			{save(line(3*rank, 2, 4)), errhandler.ErrArg, "do not fit"},
			{save(line(rank, 1, 2+rank)), errhandler.ErrNotSame, "shapes"},
			{save(checkpoint.Block("a", []int{1}, file.Block{})), errhandler.ErrDims, "dimensions"},
			{save(checkpoint.Block("a", []int{1}, harness.Slab(world, 0, 2, 2))), errhandler.ErrCount, "needs 2"},
			{save(checkpoint.Block("a", []int{}, harness.Slab(world, 0, math.MaxInt32, math.MaxInt32, 4))), errhandler.ErrArg, "larger"},
			{save(checkpoint.Array("a", []runNotes{{}})), errhandler.ErrType, "Encoded"},
			{save(checkpoint.Share[int]("a", nil)), errhandler.ErrArg, "nil"},
			{save(checkpoint.Item{}), errhandler.ErrArg, "name"},
			{save(checkpoint.Encoded("a", new(make(chan int)))), errhandler.ErrType, `"a".*cannot be encoded`},
			{save(checkpoint.Encoded("a", new(make([]byte, 2000)))), errhandler.ErrValueTooLarge, "value_limit"},
			{load(checkpoint.Value("heaviest", &swapped{id: 1})), errhandler.ErrType, `"heaviest".*Charge.Sign.*Charge.Size`},
			{load(checkpoint.Value("heaviest", new([4]float64))), errhandler.ErrType, "Place"},
			{load(checkpoint.Value("notes", new(byte))), errhandler.ErrType, "encoded"},
			{load(checkpoint.Share("bodies", &untouched), checkpoint.Encoded("notes", new(0))), errhandler.ErrType, `"notes"`},
			{load(checkpoint.Block("plate", make([]int32, 3), harness.Slab(world, 1, 3, 2))), errhandler.ErrDims, "shape"},
		} {
			assert.ErrorIs(t, c.err, c.class, c.text)
			assert.Regexp(t, c.text, c.err)
		}
		assert.Nil(t, untouched)
		assert.NoFileExists(t, path)
		assert.NoError(t, load(checkpoint.Value("heaviest", new(renamed))))
	})
}
