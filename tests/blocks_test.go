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
)

// versionTwo must load in every release.
const versionTwo = "testdata/version2.checkpoint"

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

// indices lists the places of a block's elements in the whole array.
func indices(b file.Block) []int32 {
	places := []int32{0}
	for axis, extent := range b.Shape {
		var next []int32
		for _, place := range places {
			for i := range b.Count[axis] {
				next = append(next, place*int32(extent)+int32(b.Start[axis]+i))
			}
		}
		places = next
	}
	return places
}

// slab divides an array along one axis.
func slab(c *comm.Comm, axis int, shape ...int) file.Block {
	b := file.Block{Shape: shape, Start: make([]int, len(shape)), Count: slices.Clone(shape)}
	b.Start[axis] = shape[axis] * c.Rank() / c.Size()
	b.Count[axis] = shape[axis]*(c.Rank()+1)/c.Size() - b.Start[axis]
	return b
}

func savedRichState(c *comm.Comm) *richState {
	bodies := sequence(5, func(i int) body { return body{Place: [2]float64{float64(i), 0.5}, id: -i} })
	return &richState{bodies[4], shareOf(c, bodies), runNotes{"größe", map[string]int{"a": 1}}, indices(slab(c, 1, 2, 3)), slab(c, 1, 2, 3)}
}

func TestCheckpointOfEveryKindOfItem(t *testing.T) {
	onOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		want, path := savedRichState(world), sharedDir(t, world)+"/state"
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
			}, get(checkpoint.List(world, path)))
		}
	})
}

func TestDamageToVersionTwoTouchesNoItem(t *testing.T) {
	t.Parallel()
	onRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		good, path := get(os.ReadFile(versionTwo)), t.TempDir()+"/state"
		for i := range good {
			changed := slices.Clone(good)
			changed[i] ^= 1 << (i % 8)
			for _, data := range [][]byte{good[:i], changed} {
				must(os.WriteFile(path, data, 0o666))
				loaded := &richState{columns: make([]int32, 6), block: slab(world, 1, 2, 3)}
				require.ErrorIs(t, checkpoint.Load(world, path, loaded.items()...), checkpoint.ErrDamaged)
				require.Equal(t, &richState{columns: make([]int32, 6), block: loaded.block}, loaded)
			}
		}
	})
}

// cutUp divides an array into a block for each rank, of which some may be empty.
func cutUp(t *rapid.T, shape []int, ranks int) []file.Block {
	blocks := []file.Block{{Shape: shape, Start: make([]int, len(shape)), Count: slices.Clone(shape)}}
	for len(blocks) < ranks {
		old, axis := blocks[rapid.IntRange(0, len(blocks)-1).Draw(t, "block")], rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
		rest := file.Block{Shape: shape, Start: slices.Clone(old.Start), Count: slices.Clone(old.Count)}
		old.Count[axis] = rapid.IntRange(0, old.Count[axis]).Draw(t, "cut")
		rest.Start[axis], rest.Count[axis] = old.Start[axis]+old.Count[axis], rest.Count[axis]-old.Count[axis]
		blocks = append(blocks, rest)
	}
	return rapid.Permutation(blocks).Draw(t, "order")
}

func TestBlocksLoadOnAnyDecomposition(t *testing.T) {
	t.Parallel()
	onRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		path := sharedDir(t, world) + "/state"
		roundTrip := func(t require.TestingT, saved, other file.Block) {
			require.NoError(t, checkpoint.Save(world, path, checkpoint.Block("a", indices(saved), saved)))
			loaded := make([]int32, len(indices(other)))
			require.NoError(t, checkpoint.Load(world, path, checkpoint.Block("a", loaded, other)))
			require.True(t, slices.Equal(indices(other), loaded))
			var whole []int32
			require.NoError(t, checkpoint.Load(mpi.Self(), path, checkpoint.Share("a", &whole)))
			require.True(t, slices.Equal(indices(slab(mpi.Self(), 0, saved.Shape...)), whole))
		}
		roundTrip(t, slab(world, 1, 1999, 1801), slab(world, 0, 1999, 1801)) // It takes several rounds.
		rapid.Check(t, func(t *rapid.T) {
			shape := rapid.SliceOfN(rapid.IntRange(0, 7), 1, 4).Draw(t, "shape")
			roundTrip(t, cutUp(t, shape, 3)[world.Rank()], cutUp(t, shape, 3)[world.Rank()])
		})
	})
}

func TestFieldsInCheckpoints(t *testing.T) {
	t.Parallel()
	onRanks(t, 4, func(t *testing.T, world *comm.Comm) {
		path, shape := sharedDir(t, world)+"/state", []int{1500, 4096}
		g := get(grid.New(world, shape, nil))
		field := get(grid.NewField[[3]int32](g, grid.Stencil{Width: 2}))
		item := field.Item("u")
		field.Data = slices.Repeat([][3]int32{{-1}}, len(field.Data)) // As a swap of two fields does.
		for _, i := range indices(g.Block()) {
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

		rows := slab(world, 0, shape...)
		loaded := make([][3]int32, rows.Count[0]*rows.Count[1])
		require.NoError(t, checkpoint.Load(world, path, checkpoint.Block("u", loaded, rows)))
		assert.True(t, slices.EqualFunc(indices(rows), loaded, func(i int32, cell [3]int32) bool { return cell == [3]int32{i} }))
		require.NoError(t, g.Free())
	})
}

func TestMistakesWithVersionTwo(t *testing.T) {
	t.Setenv("MPIGUARD_VALUE_LIMIT", "1KiB")
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		type swapped struct {
			Place  [2]float64
			Charge struct{ Size, Sign int32 }
			id     int
		}
		type renamed body
		path, rank := sharedDir(t, world)+"/state", world.Rank()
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
			{save(checkpoint.Block("a", []int{1}, slab(world, 0, 2, 2))), errhandler.ErrCount, "needs 2"},
			{save(checkpoint.Block("a", []int{}, slab(world, 0, math.MaxInt32, math.MaxInt32, 4))), errhandler.ErrArg, "larger"},
			{save(checkpoint.Array("a", []runNotes{{}})), errhandler.ErrType, "Encoded"},
			{save(checkpoint.Share[int]("a", nil)), errhandler.ErrArg, "nil"},
			{save(checkpoint.Item{}), errhandler.ErrArg, "name"},
			{save(checkpoint.Encoded("a", new(make(chan int)))), errhandler.ErrType, `"a".*cannot be encoded`},
			{save(checkpoint.Encoded("a", new(make([]byte, 2000)))), errhandler.ErrValueTooLarge, "value_limit"},
			{load(checkpoint.Value("heaviest", &swapped{id: 1})), errhandler.ErrType, `"heaviest".*Charge.Sign.*Charge.Size`},
			{load(checkpoint.Value("heaviest", new([4]float64))), errhandler.ErrType, "Place"},
			{load(checkpoint.Value("notes", new(byte))), errhandler.ErrType, "encoded"},
			{load(checkpoint.Share("bodies", &untouched), checkpoint.Encoded("notes", new(0))), errhandler.ErrType, `"notes"`},
			{load(checkpoint.Block("plate", make([]int32, 3), slab(world, 1, 3, 2))), errhandler.ErrDims, "shape"},
		} {
			assert.ErrorIs(t, c.err, c.class, c.text)
			assert.Regexp(t, c.text, c.err)
		}
		assert.Nil(t, untouched)
		assert.NoFileExists(t, path)
		assert.NoError(t, load(checkpoint.Value("heaviest", new(renamed))))
	})
}
