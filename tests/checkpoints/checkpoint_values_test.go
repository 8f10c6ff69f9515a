package tests

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// versionThree must load in every release. Two ranks have saved it.
const versionThree = "../testdata/version3.checkpoint"

// boxed can be encoded only if what it holds is registered.
type boxed struct{ Content fmt.Stringer }

func init() { gob.Register(time.Second) }

// Marks: race.
func TestPerRankValuesResume(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, c *comm.Comm) {
		path, source := harness.SharedDir(t, c)+"/state", rand.NewPCG(1, uint64(c.Rank()))
		generator, own, common := rand.New(source), harness.ExactOf(20_000*c.Rank()), harness.ExactOf(3)
		items := []checkpoint.Item{checkpoint.PerRank("source", source), checkpoint.PerRank("own", own), checkpoint.Encoded("common", common)}
		require.NoError(t, checkpoint.Save(c, path, items...))
		next := generator.Uint64()
		*own, *common = harness.Exact{}, harness.Exact{}
		require.NoError(t, checkpoint.Load(c, path, items...))
		assert.Equal(t, next, generator.Uint64())
		harness.RequireExact(t, 20_000*c.Rank(), own)
		harness.RequireExact(t, 3, common)
		require.NoError(t, checkpoint.Load(c, path, checkpoint.PerRank("source", &source)))
		assert.Equal(t, next, generator.Uint64(), "a variable that points to the source keeps that pointer")
		assert.Equal(t, checkpoint.Entry{Name: "source", Type: "per-rank rand.PCG", Length: c.Size()}, harness.Get(checkpoint.List(c, path))[0])
		assert.ErrorIs(t, checkpoint.Load(c, path, checkpoint.Encoded("source", source)), errhandler.ErrType)

		if c.Size() > 1 {
			*common = harness.Exact{}
			err := checkpoint.Load(mpi.Self(), path, items...)
			assert.ErrorIs(t, err, errhandler.ErrCount)
			assert.Regexp(t, fmt.Sprintf(`"source" .* %d ranks, .* on 1`, c.Size()), err)
			assert.Zero(t, *common)
			assert.NoError(t, checkpoint.Load(mpi.Self(), path, items[2]), "the other items load on any number")
		}
	})
}

// unordered has an encoding of its own, which follows its map's order.
type unordered struct{ counts map[int]float64 }

func (u unordered) GobEncode() ([]byte, error) {
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(u.counts)
	return data.Bytes(), err
}

func (u *unordered) GobDecode(data []byte) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(&u.counts)
}

func countsUpTo(last float64) map[int]float64 {
	counts := map[int]float64{-1: math.NaN(), -2: last}
	for i := range 100 {
		counts[i] = float64(i)
	}
	return counts
}

// Marks: long, logic, race.
func TestSaveComparesSingleValues(t *testing.T) {
	type padded struct {
		Flag  bool
		Level float64
		Own   int32 `mpi:"-"`
	}
	kinds := map[string]func(level float64, rank int) checkpoint.Item{
		"a scalar": func(level float64, _ int) checkpoint.Item { return checkpoint.Value("v", &level) },
		"a struct": func(level float64, rank int) checkpoint.Item {
			value := &padded{true, level, int32(rank)}
			*(*byte)(unsafe.Add(unsafe.Pointer(value), 1)) = byte(rank)
			return checkpoint.Value("v", value)
		},
		"a generator": func(level float64, _ int) checkpoint.Item {
			return checkpoint.Encoded("v", rand.NewPCG(1, math.Float64bits(level)))
		},
		"a map": func(level float64, _ int) checkpoint.Item { return checkpoint.Encoded("v", new(countsUpTo(level))) },
		"an own encoding": func(level float64, _ int) checkpoint.Item {
			return checkpoint.Encoded("v", &unordered{countsUpTo(level)})
		},
		"a long slice": func(level float64, _ int) checkpoint.Item {
			return checkpoint.Encoded("v", new(append(make([]float64, 200_000), level)))
		},
	}
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, c *comm.Comm) {
		path, rank := harness.SharedDir(t, c)+"/state", c.Rank()
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			require.NoError(t, checkpoint.Save(c, path, kinds[kind](1, rank)), kind)
			before := harness.Get(os.ReadFile(path))
			for odd := 0; odd < c.Size() && c.Size() > 1; odd += c.Size() - 1 {
				err := checkpoint.Save(c, path, kinds[kind](float64(1+harness.Truth[int](rank == odd)), rank))
				require.ErrorIs(t, err, errhandler.ErrNotSame, kind)
				require.Regexp(t, `"v" .*PerRank`, err)
			}
			require.Equal(t, before, harness.Get(os.ReadFile(path)))
			require.NoError(t, c.Barrier())
		}
		if c.Size() > 1 {
			signed, someZero := math.Copysign(0, float64(-rank)), rank%2
			assert.ErrorIs(t, checkpoint.Save(c, path, checkpoint.Value("v", &signed)), errhandler.ErrNotSame)
			assert.ErrorIs(t, checkpoint.Save(c, path, checkpoint.Encoded("v", &signed)), errhandler.ErrNotSame)
			assert.ErrorIs(t, checkpoint.Save(c, path, checkpoint.Value("v", new(1-someZero))), errhandler.ErrNotSame)
		}
	})
}

// Marks: race.
func TestTheFirstRankAloneMayUseAValue(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, c *comm.Comm) {
		var count int
		var history []time.Duration
		path := harness.SharedDir(t, c) + "/state"
		items := []checkpoint.Item{checkpoint.Value("count", &count), checkpoint.Encoded("history", &history)}
		counted := &unordered{}
		items = append(items, checkpoint.Encoded("counted", counted))
		for round := 1; round <= 3; round++ { // After a Load, the other ranks hold an old value and no longer zero.
			if c.Rank() == 0 {
				count, history, counted.counts = count+1, append(history, time.Second), countsUpTo(float64(round))
			}
			require.NoError(t, checkpoint.Save(c, path, items...))
			require.NoError(t, checkpoint.Load(c, path, items...))
			require.Equal(t, []int{round, round}, []int{count, len(history)})
		}
	})
}

// Marks: logic, race.
func TestStoredValuesAndChangedTypes(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		var renamed struct {
			Heading string
			Counts  map[string]int
		}
		var grown struct {
			Counts map[string]int
			Title  string
			Added  int
		}
		for _, path := range []string{versionTwo, versionThree} {
			err := checkpoint.Load(world, path, checkpoint.Encoded("notes", &renamed))
			assert.ErrorIs(t, err, errhandler.ErrType)
			assert.Regexp(t, `"notes".*field "Title"`, err)
			assert.Zero(t, renamed)
			grown.Added = 1
			require.NoError(t, checkpoint.Load(world, path, checkpoint.Encoded("notes", &grown)))
			assert.Equal(t, "{map[a:1] größe 0}", fmt.Sprint(grown))
		}

		want := savedRichState(world)
		loaded, boxes := &richState{block: want.block, columns: make([]int32, len(want.columns))}, []boxed(nil)
		items := append(loaded.items(), checkpoint.PerRank("boxes", &boxes))
		require.NoError(t, checkpoint.Load(world, versionThree, items...))
		assert.Equal(t, want, loaded)
		assert.Equal(t, slices.Repeat([]boxed{{time.Hour}}, 1+world.Rank()), boxes)

		good, path := harness.Get(os.ReadFile(versionThree)), harness.SharedDir(t, world)+"/state"
		for i := len(good) - 1; i > len(good)-200; i -= 3 {
			if world.Rank() == 0 {
				harness.Must(os.WriteFile(path, slices.Concat(good[:i], []byte{^good[i]}, good[i+1:]), 0o666))
			}
			harness.Must(world.Barrier())
			require.ErrorIs(t, checkpoint.Load(world, path, items...), checkpoint.ErrDamaged)
		}
	})
}
