package tests

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

const (
	claimName = "claim.mpiguard"
	lockName  = "lock.mpiguard"
)

func generationName(number int) string { return fmt.Sprintf("generation-%012d.checkpoint", number) }

func namesIn(dir string) (names []string) {
	for _, entry := range harness.Get(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	return names
}

// onFirstRank runs change while the other ranks wait.
func onFirstRank(c *comm.Comm, change func()) {
	harness.Must(c.Barrier())
	if c.Rank() == 0 {
		change()
	}
	harness.Must(c.Barrier())
}

// flip changes a byte, counted from the file's end.
func flip(path string, fromEnd int) {
	data := harness.Get(os.ReadFile(path))
	data[len(data)-fromEnd] ^= 1
	harness.Must(os.WriteFile(path, data, 0o666))
}

// seriesState is this rank's share of items of every kind that loads on any number of ranks. At step 0 it is blank.
type seriesState struct {
	step   int
	cells  []float64
	bodies []body
	notes  runNotes
	plate  []int32
	block  file.Block
}

func newSeriesState(c *comm.Comm, step int) *seriesState {
	s := &seriesState{step: step, block: harness.Slab(c, 1, 5, 4, 3)}
	s.cells = shareOf(c, harness.Sequence(3001, func(i int) float64 { return float64(i * step) }))
	s.bodies = shareOf(c, harness.Sequence(step, func(i int) body { return body{id: i + step} }))
	s.notes.Title = fmt.Sprint(step)
	for _, place := range harness.Indices(s.block) {
		s.plate = append(s.plate, place*int32(step))
	}
	return s
}

func (s *seriesState) items() []checkpoint.Item {
	return []checkpoint.Item{
		checkpoint.Value("step", &s.step), checkpoint.Share("bodies", &s.bodies), checkpoint.Encoded("notes", &s.notes),
		checkpoint.Block("plate", s.plate, s.block), checkpoint.Array[int8]("none", nil), checkpoint.Array("cells", s.cells),
	}
}

func saveSteps(t *testing.T, c *comm.Comm, series *checkpoint.Series, steps ...int) {
	t.Helper()
	for _, step := range steps {
		state := newSeriesState(c, step)
		require.NoError(t, series.Save(state.items()...))
		// The program goes on with its memory and its communicator.
		clear(state.cells)
		clear(state.plate)
		clear(state.bodies)
		state.step = -1
		require.NoError(t, comm.Allreduce(c, []int{1}, []int{0}, comm.Sum))
	}
	require.NoError(t, series.Wait())
}

func requireLoads(t *testing.T, c *comm.Comm, from harness.Checkpoints, step int) {
	t.Helper()
	state := newSeriesState(c, 0)
	require.NoError(t, from.Load(state.items()...))
	require.Equal(t, newSeriesState(c, step), state)
}

// Marks: race.
func TestSeriesSavesAndLoads(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, c *comm.Comm) {
		dir := harness.SharedDir(t, c)
		folder := dir + "/new/a series"
		series := harness.Get(checkpoint.Config{}.Open(c, folder))
		assert.ErrorIs(t, series.Load(), fs.ErrNotExist)
		assert.ErrorIs(t, harness.Second(series.List()), fs.ErrNotExist)
		assert.NoError(t, series.Wait())

		saveSteps(t, c, series, 1, 2, 3)
		assert.Equal(t, []string{claimName, generationName(2), generationName(3), lockName}, namesIn(folder))
		requireLoads(t, c, series, 3)
		assert.Equal(t, checkpoint.Entry{Name: "bodies", Type: "tests.body", Length: 3}, harness.Get(series.List())[1])
		require.NoError(t, checkpoint.Save(c, dir+"/plain", newSeriesState(c, 2).items()...))
		assert.Equal(t, harness.TextOf(dir+"/plain"), harness.TextOf(folder+"/"+generationName(2)), "a generation is a plain checkpoint")

		// The generation becomes complete with no further call, though the working folder changes and the communicator is gone.
		require.NoError(t, errors.Join(series.Close(), os.Chdir(dir)))
		reversed := harness.Get(c.Split(0, -c.Rank()))
		series = harness.Get(checkpoint.Config{Keep: 3}.Open(reversed, "new/a series"))
		requireLoads(t, reversed, series, 3)
		require.NoError(t, series.Save(newSeriesState(reversed, 4).items()...))
		require.NoError(t, errors.Join(os.Chdir("/"), reversed.Free()))
		require.Eventually(t, func() bool { return harness.Exists(folder + "/" + generationName(4)) }, time.Minute, time.Millisecond)
		require.NoError(t, series.Close())
		assert.Equal(t, []string{generationName(2), generationName(3), generationName(4)}, namesIn(folder))
		requireLoads(t, mpi.Self(), harness.PlainFile{C: mpi.Self(), Path: folder + "/" + generationName(4)}, 4)
	})
}

// versionFour must load in every release. It holds newSeriesState at step 2.
const versionFour = "../testdata/version4.checkpoint"

func TestItemsAreAligned(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, c *comm.Comm) {
		requireLoads(t, c, harness.PlainFile{C: c, Path: versionFour}, 2)
		path := harness.SharedDir(t, c) + "/state"
		marked := func(mark byte, length int) checkpoint.Item {
			return checkpoint.Array(fmt.Sprint(mark), bytes.Repeat([]byte{mark}, length/2))
		}
		require.NoError(t, checkpoint.Save(c, path, marked(201, 10), marked(202, 4096), marked(203, 16<<20)))
		data := harness.Get(os.ReadFile(path))
		for i, alignment := range []int{64, 4096, 1 << 20} {
			mark := byte(201 + i)
			start := bytes.Index(data, bytes.Repeat([]byte{mark}, 10))
			assert.Zero(t, start%alignment)
			onFirstRank(c, func() { flip(path, len(data)-start+1) })
			assert.ErrorContains(t, checkpoint.Load(c, path), fmt.Sprintf(`the padding before "%d" is damaged`, mark))
			onFirstRank(c, func() { flip(path, len(data)-start+1) })
		}
	})
}

func TestSeriesPassesOverDamage(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, c *comm.Comm) {
		dir := harness.SharedDir(t, c)
		pathOf := func(number int) string { return dir + "/" + generationName(number) }
		series := harness.Get(checkpoint.Config{Keep: 4}.Open(c, dir))
		saveSteps(t, c, series, 1, 2, 3, 4)
		assert.ErrorIs(t, series.Load(checkpoint.Array("cells", []int{1})), errhandler.ErrType)
		onFirstRank(c, func() {
			flip(pathOf(4), 1)
			harness.Must(os.Truncate(pathOf(3), 100))
		})
		requireLoads(t, c, series, 2)
		assert.Equal(t, 2, harness.Get(series.List())[1].Length, "List describes what Load takes")

		require.NoError(t, series.Save(checkpoint.Value("other", new(5))))
		err := series.Load(checkpoint.Value("step", new(0)))
		assert.ErrorIs(t, err, errhandler.ErrName, "older generations have the item")
		assert.ErrorContains(t, err, generationName(5))
		assert.Len(t, namesIn(dir), 2+5, "damaged generations do not count as kept")
		require.NoError(t, series.Close())

		series = harness.Get(checkpoint.Config{Keep: 1}.Open(c, dir))
		onFirstRank(c, func() {
			harness.Must(errors.Join(os.Truncate(pathOf(5), 0), os.Truncate(pathOf(2), 9), os.Truncate(pathOf(1), 9), os.Symlink("nowhere", pathOf(6))))
		})
		state := newSeriesState(c, 0)
		err = series.Load(state.items()...)
		assert.ErrorIs(t, err, checkpoint.ErrDamaged)
		assert.NotErrorIs(t, err, fs.ErrNotExist)
		assert.Equal(t, newSeriesState(c, 0), state)
		assert.Len(t, namesIn(dir), 2+6, "only a Save removes a generation")

		foreign := []string{generationName(6), generationName(7), generationName(8), generationName(4) + ".bak", "generation-1.checkpoint", "notes.partial"}
		onFirstRank(c, func() {
			harness.Must(os.Mkdir(pathOf(7), 0o777))
			for _, name := range append(slices.Clone(foreign[2:]), generationName(5)+".partial") {
				harness.Write(t, dir+"/"+name, "some text")
			}
		})
		saveSteps(t, c, series, 9)
		require.NoError(t, series.Close())
		assert.ElementsMatch(t, append(foreign, generationName(9)), namesIn(dir))
	})
}

// Marks: long, logic.
func TestSeriesMistakes(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, c *comm.Comm) {
		dir, rank := harness.SharedDir(t, c), c.Rank()
		series := harness.Get(checkpoint.Config{}.Open(c, dir+"/series"))
		saveSteps(t, c, series, 1)
		require.NoError(t, c.SetErrhandler(errhandler.Fatal))
		open := func(config checkpoint.Config, folder string) error { return harness.Second(config.Open(c, folder)) }
		overlapping := file.Block{Shape: []int{3}, Start: []int{0}, Count: []int{1}}
		for i, m := range []struct{ err, want error }{
			{open(checkpoint.Config{}, dir+"/series/."), errhandler.ErrFileInUse},
			{open(checkpoint.Config{}, ""), errhandler.ErrBadFile},
			{open(checkpoint.Config{}, dir+"/series/"+claimName), errhandler.ErrBadFile},
			{open(checkpoint.Config{Keep: -1}, dir), errhandler.ErrArg},
			{open(checkpoint.Config{Every: -rank}, dir), errhandler.ErrArg},
			{open(checkpoint.Config{Stripes: 2001}, dir), errhandler.ErrArg},
			{open(checkpoint.Config{Keep: 1 + rank}, dir), errhandler.ErrNotSame},
			{open(checkpoint.Config{Local: dir[:rank]}, dir), errhandler.ErrNotSame},
			{open(checkpoint.Config{Local: dir + "/series/" + claimName}, dir), errhandler.ErrBadFile},
			{series.Save(checkpoint.Value("rank", &rank)), errhandler.ErrNotSame},
			{series.Save(checkpoint.Encoded("rank", &[]int{rank})), errhandler.ErrNotSame},
			{series.Save(checkpoint.Array(fmt.Sprint(rank), []int{1})), errhandler.ErrNotSame},
			{series.Save(checkpoint.Block("block", []int{1}, overlapping)), errhandler.ErrDims},
			{series.Save(checkpoint.Value[int]("nil", nil)), errhandler.ErrArg},
			{(*checkpoint.Series)(nil).Save(), errhandler.ErrFile},
			{new(checkpoint.Series).Close(), errhandler.ErrFile},
		} {
			assert.ErrorIs(t, m.err, m.want, "case %d", i)
		}
		requireLoads(t, c, series, 1)
		assert.Equal(t, []string{"series"}, namesIn(dir))

		// A failure in the background comes once, from Wait or from Save, and the series goes on.
		onFirstRank(c, func() { harness.Must(os.Rename(dir+"/series", dir+"/away")) })
		require.NoError(t, series.Save())
		assert.ErrorIs(t, series.Wait(), fs.ErrNotExist)
		require.NoError(t, errors.Join(series.Wait(), series.Save()))
		assert.NotErrorIs(t, series.Load(), fs.ErrNotExist)
		assert.ErrorIs(t, series.Save(), fs.ErrNotExist)
		onFirstRank(c, func() {
			harness.Must(errors.Join(os.Rename(dir+"/away", dir+"/series"), os.Remove(dir+"/series/"+claimName), os.Remove(dir+"/series/"+lockName)))
		})
		saveSteps(t, c, series, 2)
		assert.Equal(t, []string{claimName, generationName(1), generationName(2), lockName}, namesIn(dir+"/series"))

		require.NoError(t, series.Close())
		assert.ErrorIs(t, series.Close(), errhandler.ErrFreed)
		assert.ErrorIs(t, series.Save(), errhandler.ErrFreed)
	})
}

// copyOfJob keeps what a job would leave in dir if it died now. The function that it returns puts that back.
func copyOfJob(t *testing.T, c *comm.Comm, dir string) (restore func()) {
	copied := t.TempDir()
	onFirstRank(c, func() { harness.Execute(t, ".", nil, "cp", "-a", dir+"/.", copied) })
	return func() {
		onFirstRank(c, func() {
			harness.Must(os.RemoveAll(dir))
			harness.Execute(t, ".", nil, "cp", "-a", copied, dir)
		})
	}
}

// Each rank has a folder of its own here, which stands for a host's.
//
// Marks: long, logic, race.
func TestSeriesOnTheHosts(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, c *comm.Comm) {
		dir := harness.SharedDir(t, c) + "/job"
		folder, host := dir+"/series", c.Rank()%3
		open := func(c *comm.Comm, host int) *checkpoint.Series {
			return harness.Get(checkpoint.Config{Local: fmt.Sprint(dir, "/host", host), Every: 3}.Open(c, folder))
		}
		local := func(pattern string) []string { return harness.Get(filepath.Glob(dir + "/host" + pattern)) }
		own := []int{c.Rank(), 7}
		ownItem := checkpoint.PerRank("own", &own)

		series := open(c, host)
		saveSteps(t, c, series, 1, 2, 3)
		require.NoError(t, series.Save(append(newSeriesState(c, 4).items(), ownItem)...))
		require.NoError(t, series.Wait())
		assert.Equal(t, []string{claimName, generationName(3), lockName}, namesIn(folder))
		assert.Len(t, local("*/*/*"), c.Size()*min(c.Size(), 2), "only the newest generation is there")
		for _, path := range append(local("*/*"), local("*/*/*")...) {
			assert.Zero(t, harness.Get(os.Stat(path)).Mode().Perm()&0o077, path)
		}
		died := copyOfJob(t, c, dir)

		another := harness.Get(checkpoint.Config{Local: fmt.Sprint(dir, "/host", host), Every: 9}.Open(c, dir+"/another"))
		assert.ErrorIs(t, another.Load(), fs.ErrNotExist)
		saveSteps(t, c, another, 8)
		require.NoError(t, another.Close())
		requireLoads(t, c, series, 4)
		require.NoError(t, series.Close())
		assert.Equal(t, []string{generationName(3), generationName(4)}, namesIn(folder), "the last generation goes to the folder")
		assert.Empty(t, local("*/*"))
		last := harness.TextOf(folder + "/" + generationName(4))

		// The hosts come in another order. A job that cannot use the generation leaves it there.
		died()
		series = open(c, (host+1)%min(c.Size(), 3))
		assert.ErrorIs(t, series.Load(checkpoint.Array("cells", []float64{1})), errhandler.ErrCount)
		require.NoError(t, series.Close())
		series = open(c, (host+1)%min(c.Size(), 3))
		own = nil
		flat, columns := make([]int32, len(shareOf(c, make([]bool, 60)))), harness.Slab(c, 1, 1, 3001)
		cells := make([]float64, columns.Count[1])
		require.NoError(t, series.Load(ownItem, checkpoint.Array("plate", flat), checkpoint.Block("cells", cells, columns)))
		assert.Equal(t, []int{c.Rank(), 7}, own)
		assert.Equal(t, shareOf(c, harness.Sequence(60, func(i int) int32 { return int32(4 * i) })), flat)
		assert.Equal(t, newSeriesState(c, 4).cells, cells)
		require.NoError(t, series.Close())
		assert.Equal(t, last, harness.TextOf(folder+"/"+generationName(4)), "Close brings a generation to the folder that the job has only loaded")

		resumes := func(step int, change func()) {
			t.Helper()
			died()
			onFirstRank(c, change)
			series := open(c, host)
			if step == 0 {
				assert.ErrorIs(t, series.Load(), fs.ErrNotExist)
			} else {
				requireLoads(t, c, series, step)
			}
			require.NoError(t, series.Close())
		}
		each := func(pattern string, change func(path string) error) func() {
			return func() {
				for _, path := range local(pattern) {
					harness.Must(change(path))
				}
			}
		}
		uncommit := func(path string) error { return os.Rename(path, path+".partial") }
		resumes(0, func() { harness.Must(os.RemoveAll(folder)) })
		assert.Empty(t, local("*/*"), "copies of a series that was removed take no room")
		resumes(0, func() { harness.Must(os.Remove(folder + "/" + generationName(3))) })
		resumes(3, each("*/*/*", uncommit))
		resumes(3, each("*/*/*-0.*", func(path string) error { return os.Truncate(path, 5000) }))
		if c.Size() == 1 {
			return
		}
		resumes(4, each("[12]/*/*", uncommit)) // The job has died between two hosts' commits.
		resumes(4, each("0", os.RemoveAll))
		resumes(3, each("[01]", os.RemoveAll))
		resumes(4, each("*/*/*.part", func(path string) error { flip(path, 1); return nil }))

		// Two ranks are left, on two of the hosts.
		died()
		pair := harness.Get(c.Split(min(c.Rank()/2, 1), 0))
		if c.Rank() < 2 {
			series := open(pair, 2-host)
			requireLoads(t, pair, series, 4)
			assert.ErrorIs(t, series.Load(ownItem), errhandler.ErrCount)
			require.NoError(t, errors.Join(series.Close(), pair.Free()))
			assert.Equal(t, last, harness.TextOf(folder+"/"+generationName(4)))
		} else {
			require.NoError(t, pair.Free())
		}

		// A job on other hosts does not give out the number again, and its generation is the newer one.
		died()
		series = open(c, host+3)
		requireLoads(t, c, series, 3)
		saveSteps(t, c, series, 9)
		require.NoError(t, series.Close())
		assert.Equal(t, []string{generationName(3), generationName(5)}, namesIn(folder))
		series = open(c, host)
		requireLoads(t, c, series, 9)
		require.NoError(t, series.Close())
	})
}

func TestSeriesOfALargeField(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, c *comm.Comm) {
		dir := harness.SharedDir(t, c)
		fieldOn := func(ranks []int, width int) *grid.Field[float64] {
			g := harness.Get(grid.Config{Ranks: ranks}.New(c, []int{1200, 1100}, nil))
			t.Cleanup(func() { assert.NoError(t, g.Free()) })
			return harness.Get(grid.NewField[float64](g, grid.Stencil{Width: width}))
		}
		cell := func(f *grid.Field[float64], i int32) *float64 { return f.At(int(i)/1100, int(i)%1100) }
		columns, rows := fieldOn([]int{1, 2}, 2), fieldOn([]int{2, 1}, 1)
		for _, i := range harness.Indices(harness.Slab(c, 1, 1200, 1100)) {
			*cell(columns, i) = float64(i)
		}
		series := harness.Get(checkpoint.Config{Local: fmt.Sprint(dir, "/host", c.Rank())}.Open(c, dir+"/series"))
		require.NoError(t, series.Save(checkpoint.Value("step", new(1)), columns.Item("field")))
		clear(columns.Data)
		require.NoError(t, series.Wait())
		onFirstRank(c, func() { harness.Must(os.RemoveAll(dir + "/host0")) })
		for _, from := range []harness.Checkpoints{series, harness.PlainFile{C: c, Path: dir + "/series/" + generationName(1)}} {
			clear(rows.Data)
			require.NoError(t, from.Load(rows.Item("field")))
			assert.False(t, slices.ContainsFunc(harness.Indices(harness.Slab(c, 0, 1200, 1100)), func(i int32) bool { return *cell(rows, i) != float64(i) }))
		}
		require.NoError(t, series.Close())
	})
}
