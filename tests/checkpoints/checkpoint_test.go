package tests

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// versionOne must load in every release.
const versionOne = "../testdata/version1.checkpoint"

// state is what versionOne holds, or this rank's share of it.
type state struct {
	step  int
	grid  []float64
	flags []bool
}

func shareOf[T any](c *comm.Comm, all []T) []T {
	return all[len(all)*c.Rank()/c.Size() : len(all)*(c.Rank()+1)/c.Size()]
}

func savedState(c *comm.Comm) *state {
	return &state{42, shareOf(c, harness.Sequence(7, func(i int) float64 { return float64(i) / 2 })), shareOf(c, []bool{true, false, true})}
}

func blankState(c *comm.Comm) *state {
	return &state{0, shareOf(c, make([]float64, 7)), shareOf(c, make([]bool, 3))}
}

func (s *state) items() []checkpoint.Item {
	return []checkpoint.Item{checkpoint.Value("step", &s.step), checkpoint.Array("grid", s.grid), checkpoint.Array("größe", s.flags), checkpoint.Array[int8]("none", nil)}
}

// savedAlone returns the file of savedState, as one rank writes it.
func savedAlone(t *testing.T) []byte {
	path := t.TempDir() + "/state"
	require.NoError(t, checkpoint.Save(mpi.Self(), path, savedState(mpi.Self()).items()...))
	return harness.Get(os.ReadFile(path))
}

func TestCheckpointOnAnyNumberOfRanks(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		path := harness.SharedDir(t, world) + "/t12:30 é"
		require.NoError(t, checkpoint.Save(world, path, savedState(world).items()...))
		assert.Equal(t, savedAlone(t), harness.Get(os.ReadFile(path)))
		assert.NoFileExists(t, path+".partial")

		for _, path := range []string{versionOne, path} {
			loaded := blankState(world)
			require.NoError(t, checkpoint.Load(world, path, loaded.items()...))
			assert.Equal(t, savedState(world), loaded)
		}
		assert.Equal(t, checkpoint.Entry{Name: "grid", Type: "float64", Length: 7}, harness.Get(checkpoint.List(world, path))[1])
	})
}

// Marks: long, logic.
func TestEveryDamageIsRefused(t *testing.T) {
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		good, path := harness.Get(os.ReadFile(versionOne)), harness.SharedDir(t, world)+"/state"
		refused := func(data []byte, cause string) {
			if world.Rank() == 0 {
				require.NoError(t, os.WriteFile(path, data, 0o666))
			}
			require.NoError(t, world.Barrier())
			loaded := blankState(world)
			// The flags are not asked for, and their damage still counts.
			err := checkpoint.Load(world, path, loaded.items()[:2]...)
			require.ErrorIs(t, err, checkpoint.ErrDamaged)
			require.NotErrorIs(t, err, fs.ErrNotExist)
			require.Regexp(t, path+".*"+cause, err)
			require.Equal(t, blankState(world), loaded)
		}
		for i := range good {
			refused(good[:i], "cut short")
			for bit := range 8 {
				changed := slices.Clone(good)
				changed[i] ^= 1 << bit
				refused(changed, "")
			}
		}
		refused(append(slices.Clone(good), 0), "after its end")
		refused(bytes.Repeat([]byte("text"), 50), "another kind")
		refused(slices.Concat(good[:8], []byte{5}, good[9:]), "version 5, which is newer")
	})
}

func TestCheckpointMistakes(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		require.NoError(t, world.SetErrhandler(errhandler.Fatal))
		dir, cells := harness.SharedDir(t, world), make([]float64, 1<<17)
		path, grid := dir+"/state", checkpoint.Array("grid", cells)
		require.NoError(t, checkpoint.Save(world, path, savedState(world).items()...))

		signal.Ignore(unix.SIGXFSZ)
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 3 << 19, Max: unix.RLIM_INFINITY}))
		for i, c := range []struct{ err, want error }{
			{checkpoint.Load(world, dir+"/missing"), fs.ErrNotExist},
			{checkpoint.Load(world, dir), errhandler.ErrBadFile},
			{checkpoint.Load(world, path+[]string{"", "x"}[world.Rank()]), errhandler.ErrNotSame},
			{checkpoint.Load(world, path, grid), errhandler.ErrCount},
			{checkpoint.Load(world, path, checkpoint.Array("grid", []int{1})), errhandler.ErrType},
			{checkpoint.Load(world, path, checkpoint.Array("mesh", cells)), errhandler.ErrName},
			{checkpoint.Save(world, path, grid, grid), errhandler.ErrArg},
			{checkpoint.Save(world, path, checkpoint.Value[int]("step", nil)), errhandler.ErrArg},
			{checkpoint.Save(world, path, []checkpoint.Item{grid}[:world.Rank()]...), errhandler.ErrNotSame},
			{checkpoint.Save(world, path+[]string{"", "x"}[world.Rank()]), errhandler.ErrNotSame},
			{checkpoint.Save(world, dir+"/no/folder"), fs.ErrNotExist},
			{checkpoint.Save(world, dir), errhandler.ErrBadFile},
			{checkpoint.Save(world, path, grid), errhandler.ErrIO},
		} {
			assert.ErrorIs(t, c.err, c.want, "case %d", i)
		}
		assert.Equal(t, savedAlone(t), harness.Get(os.ReadFile(path)), "the last good one is whole")
	})
}

func TestRanksThatSeeDifferentCheckpoints(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		require.NoError(t, os.Chdir(t.TempDir()))
		step := []int{10, 10, 20}[world.Rank()]
		require.NoError(t, checkpoint.Save(mpi.Self(), "state", checkpoint.Value("step", &step)))
		assert.ErrorIs(t, checkpoint.Load(world, "state", checkpoint.Value("step", &step)), errhandler.ErrNotSame)

		// One rank's copy has the same header, and other data.
		step = 10
		require.NoError(t, checkpoint.Save(mpi.Self(), "state", checkpoint.Value("step", &step)))
		data := harness.Get(os.ReadFile("state"))
		data[len(data)-1] ^= byte(world.Rank() / 2)
		require.NoError(t, os.WriteFile("state", data, 0o666))
		assert.ErrorIs(t, checkpoint.Load(world, "state", checkpoint.Value("step", &step)), checkpoint.ErrDamaged)
		assert.Equal(t, 10, step)
	})
}

// Another process changes the memory, so that the race detector has no say.
func TestSaveOfMemoryThatIsChanging(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		path := harness.SharedDir(t, world) + "/state"
		w, _, err := win.AllocateShared[byte](world, (1-world.Rank())*4<<20)
		require.NoError(t, err)
		cells := harness.Get(win.Shared[byte](w, 0))
		for i := 0; i < 10 && world.Rank() == 0; i++ {
			require.NoError(t, checkpoint.Save(mpi.Self(), path, checkpoint.Array("cells", cells)))
			require.NoError(t, checkpoint.Load(mpi.Self(), path, checkpoint.Array("cells", make([]byte, len(cells)))))
		}
		for done, i := harness.Get(world.Ibarrier()), 0; ; i++ {
			if _, over, _ := done.Test(); over {
				break
			}
			cells[i*4099%len(cells)]++
		}
		require.NoError(t, w.Free())
	})
}

func TestGroupsThatShareOnePath(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 4, func(t *testing.T, world *comm.Comm) {
		path, group := harness.SharedDir(t, world)+"/state", harness.Get(world.Split(world.Rank()/2, 0))
		for round := range 15 {
			step := 100*(world.Rank()/2) + round
			cells := slices.Repeat([]int{step}, 20_000)
			items := []checkpoint.Item{checkpoint.Value("step", &step), checkpoint.Array("cells", cells)}
			require.NoError(t, checkpoint.Save(group, path, items...))
			require.NoError(t, checkpoint.Load(group, path, items...))
			require.Equal(t, []int{step, step}, []int{slices.Min(cells), slices.Max(cells)})
		}
		require.NoError(t, errors.Join(group.Free(), world.Barrier()))
		assert.Empty(t, harness.Get(filepath.Glob(path+".partial*")))
	})
}

func TestSaveFollowsALinkToNothing(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		dir := harness.SharedDir(t, world)
		if world.Rank() == 0 {
			require.NoError(t, errors.Join(os.Mkdir(dir+"/scratch", 0o777), os.Symlink("scratch/state", dir+"/inner"), os.Symlink(dir+"/inner", dir+"/link")))
			require.NoError(t, os.WriteFile(dir+"/scratch/state.partial", []byte("left over"), 0o666))
		}
		require.NoError(t, world.Barrier())
		require.NoError(t, checkpoint.Save(world, dir+"/link", savedState(world).items()...))
		assert.Equal(t, savedAlone(t), harness.Get(os.ReadFile(dir+"/scratch/state")))
		assert.Equal(t, dir+"/inner", harness.Get(os.Readlink(dir+"/link")))
		assert.Empty(t, harness.Get(filepath.Glob(dir+"/scratch/state.partial*")))
	})
}
