package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Marks: short, abi.
func TestReadAndWrite(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		f, rank, size := harness.CreateFile(t, world), world.Rank(), world.Size()
		assert.Equal(t, 2, harness.Get(file.WriteAtAll(f, []int32{int32(2 * rank), int32(2*rank + 1)}, int64(8*rank))))
		assert.Zero(t, harness.Get(file.WriteAtAll(f, []int32(nil), 1<<40)))
		harness.Publish(t, world, f)
		assert.EqualValues(t, 8*size, harness.Get(f.Size()))

		for _, read := range []func(*file.File, []int32, int64) (int, error){file.ReadAt[int32], file.ReadAtAll[int32]} {
			buf := make([]int32, 2*size)
			n, err := read(f, buf, int64(4*rank))
			assert.Equal(t, harness.Sequence(2*size-rank, func(i int) int32 { return int32(rank + i) }), buf[:n])
			assert.Equal(t, map[bool]error{true: io.EOF}[rank > 0], err)
		}
		require.NoError(t, errors.Join(f.Truncate(6), f.SetErrhandler(errhandler.Fatal)))
		for offset, want := range map[int64]int{0: 1, 4: 0, 1 << 50: 0} {
			n, err := file.ReadAt(f, make([]int32, 4), offset)
			assert.True(t, n == want && err == io.EOF, "at %d: %d, %v", offset, n, err) //nolint:errorlint // io.ReaderAt's contract.
		}
		require.NoError(t, world.Barrier())
		harness.Get(io.WriteString(io.NewOffsetWriter(f.WriterAt(), int64(6+rank)), "x"))
		harness.Publish(t, world, f)
		assert.Equal(t, strings.Repeat("x", size), string(harness.Get(io.ReadAll(io.NewSectionReader(f.ReaderAt(), 6, 100)))))
		require.NoError(t, f.Close())
	})
}

func TestViewOfABlock(t *testing.T) {
	harness.OnOneToFourRanks(t, func(t *testing.T, world *comm.Comm) {
		// The ranks share three columns, so a fourth has none.
		f, first, last := harness.CreateFile(t, world), 3*world.Rank()/world.Size(), 3*(world.Rank()+1)/world.Size()
		block := file.Block{Shape: []int{2, 2, 3}, Start: []int{0, 0, first}, Count: []int{2, 2, last - first}}
		mine := harness.Sequence(4*(last-first), func(i int) int16 { return int16(i/(last-first)*3 + first + i%(last-first)) })
		require.NoError(t, file.SetView[int16](f, 10, block))
		assert.ErrorIs(t, harness.Second(file.WriteAtAll(f, mine, 2)), errhandler.ErrCount)
		harness.Get(file.WriteAtAll(f, mine, 0))
		harness.Publish(t, world, f)

		require.NoError(t, file.SetView[byte](f, 10, file.Block{}))
		all := make([]int16, 12)
		harness.Get(file.ReadAtAll(f, all, 0))
		assert.Equal(t, harness.Sequence(12, func(i int) int16 { return int16(i) }), all)

		require.NoError(t, errors.Join(f.Truncate(10+2*7), file.SetView[int16](f, 10, block)))
		n, err := file.ReadAtAll(f, all, 0)
		assert.ErrorIs(t, err, io.EOF)
		assert.Equal(t, slices.DeleteFunc(mine, func(cell int16) bool { return cell >= 7 }), all[:n])

		block.Start[1] = world.Rank() + 1
		assert.ErrorIs(t, file.SetView[int16](f, 0, block), errhandler.ErrArg)
		assert.ErrorIs(t, file.SetView[int16](f, 0, file.Block{Shape: []int{1}}), errhandler.ErrDims)
		require.NoError(t, f.Close())
	})
}

func TestFileFailsOnEveryRank(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		f, odd := harness.CreateFile(t, world), world.Rank() == 1
		dir := filepath.Dir(f.Name())
		pick := func(usual, onRankOne string) string { return map[bool]string{false: usual, true: onRankOne}[odd] }
		refused := func(err, want error, culprit int, path string) {
			t.Helper()
			assert.ErrorIs(t, err, want)
			assert.ErrorContains(t, err, path)
			assert.Equal(t, culprit, harness.FailureOf(t, err).Rank)
		}
		open := func(name string, mode file.Mode) error { return harness.Second(file.Open(world, name, mode)) }
		refused(open(dir+"/missing", file.ReadOnly), fs.ErrNotExist, 0, dir+"/missing")
		refused(open(dir+"/no/folder", file.WriteOnly|file.Create), fs.ErrNotExist, 0, dir+"/no/folder")
		refused(open(pick(f.Name(), dir+"/typo"), file.ReadOnly), fs.ErrNotExist, 1, dir+"/typo")
		refused(open(pick(dir+"/new", dir+"/no/new"), file.WriteOnly|file.Create), fs.ErrNotExist, 1, dir+"/no/new")
		refused(open(pick(f.Name(), os.DevNull), file.ReadOnly), errhandler.ErrNotSame, 1, os.DevNull)
		refused(open(dir, file.ReadOnly), errhandler.ErrBadFile, 0, dir)
		refused(open(f.Name(), file.WriteOnly|file.Create|file.Excl), fs.ErrExist, 0, f.Name())
		refused(open("/proc/sys/kernel/ostype", file.WriteOnly), fs.ErrPermission, 0, "ostype")
		refused(open(pick(f.Name(), "a\x00b"), file.ReadOnly), errhandler.ErrBadFile, 1, "NUL")
		refused(open(f.Name(), file.ReadOnly<<world.Rank()), errhandler.ErrNotSame, 1, f.Name())
		for _, mode := range []file.Mode{0, file.ReadOnly | file.WriteOnly, file.ReadOnly | file.Create, file.WriteOnly | file.Excl, 1<<32 | file.ReadOnly} {
			refused(open(f.Name(), mode), errhandler.ErrAmode, 0, f.Name())
		}
		assert.NoFileExists(t, dir+"/new")

		refused(harness.Second(file.WriteAtAll(f, []int{1}, -int64(world.Rank()))), errhandler.ErrArg, 1, f.Name())
		refused(harness.Second(file.WriteAtAll(f, []int{1}, math.MaxInt64)), errhandler.ErrArg, 0, f.Name())
		refused(f.Truncate(int64(world.Rank())), errhandler.ErrNotSame, 0, f.Name())
		refused(map[bool]func() error{false: f.Sync, true: f.Close}[odd](), errhandler.ErrNotSame, 0, "Close on rank 1")
		assert.Zero(t, harness.Get(f.Size()))
		require.NoError(t, f.Close())
		assert.ErrorIs(t, file.Delete(dir+"/missing"), fs.ErrNotExist)
		assert.ErrorIs(t, file.Delete(dir), errhandler.ErrBadFile)
	})
}

// Marks: short.
func TestFileNamesAndHints(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		require.NoError(t, os.Chdir(harness.SharedDir(t, world)))
		deep := strings.Repeat(strings.Repeat("d", 200)+"/", 3)
		require.NoError(t, os.MkdirAll(deep, 0o777))
		for _, name := range []string{"x", "t12:30.dat", "ufs:x", "nfs:y", " two words ", "größe-é", "-n", "%s%n", deep + "a:b", strings.Repeat("n", 200), strings.Repeat("n", 250)} {
			f, err := file.Open(world, name, file.WriteOnly|file.Create)
			if len(name) == 250 && harness.IsOpenMPI() {
				assert.ErrorIs(t, err, errhandler.ErrBadFile)
				assert.ErrorContains(t, err, "too long")
				continue
			}
			require.NoError(t, err)
			harness.Get(file.WriteAtAll(f, []byte{'a' + byte(world.Rank())}, int64(world.Rank())))
			assert.ErrorIs(t, harness.Second(file.ReadAt(f, []byte{0}, 0)), fs.ErrPermission)
			require.NoError(t, f.Close())
			assert.Equal(t, "ab", string(harness.Get(os.ReadFile(name))), name)
		}

		for i := range 10 { // Each rank has its own link to one file that is not there yet.
			link := fmt.Sprint("link ", i, world.Rank())
			require.NoError(t, os.Symlink(fmt.Sprint("target ", i), link))
			require.NoError(t, harness.Get(file.Open(world, link, file.WriteOnly|file.Create)).Close())
		}

		hinted := harness.Get(file.Hints{"cb_buffer_size": "65536"}.Open(world, "new:1", file.ReadWrite|file.Create))
		require.NoError(t, hinted.Close())
		assert.FileExists(t, "new:1")

		f := harness.Get(file.Hints{"cb_buffer_size": "65536"}.Open(world, "hinted", file.ReadWrite|file.Create|file.Excl|file.DeleteOnClose))
		assert.Equal(t, "65536", harness.Get(f.Hints())["cb_buffer_size"])
		require.NoError(t, f.Close())
		assert.NoFileExists(t, "hinted")
		assert.ErrorIs(t, harness.Second(file.Hints{"": "1"}.Open(world, "x", file.ReadOnly)), errhandler.ErrInfoKey)
		if world.Rank() == 0 {
			require.NoError(t, file.Delete("t12:30.dat"))
			assert.NoFileExists(t, "t12:30.dat")
		}
	})
}

// checkFullDisk takes a file that has room for half a MiB.
func checkFullDisk(t *testing.T, world *comm.Comm, f *file.File, classes ...errhandler.Class) {
	rank, size := world.Rank(), world.Size()
	big := make([]byte, 40<<20) // More than a collective writes in one round.
	refused := func(n int, err error) {
		t.Helper()
		assert.Contains(t, classes, harness.FailureOf(t, err).Class)
		assert.LessOrEqual(t, n, len(big))
		require.NoError(t, f.Truncate(0))
	}
	refused(file.WriteAt(f, big[:1<<20], 0))
	for culprit := range size {
		refused(file.WriteAtAll(f, big[:max(harness.Truth[int](rank == culprit)<<20, 8)], int64(8*harness.Truth[int](rank == culprit))))
	}
	for _, length := range []int{(600 << 10) / size, 1 << 20, len(big)} {
		require.NoError(t, file.SetView[byte](f, 0, file.Block{}))
		refused(file.WriteAtAll(f, big[:length], int64(rank*length)))
		for _, width := range []int{8, 1024} {
			rows := length / width
			require.NoError(t, file.SetView[byte](f, 0, file.Block{Shape: []int{rows, width * size}, Start: []int{0, width * rank}, Count: []int{rows, width}}))
			if width > 8 || length < len(big) {
				refused(file.WriteAtAll(f, big[:rows*width], 0))
			}
		}
	}

	// What fits is written, all of it.
	mine := bytes.Repeat([]byte{byte('a' + rank)}, 64*1024)
	require.NoError(t, file.SetView[byte](f, 0, file.Block{Shape: []int{64, 1024 * size}, Start: []int{0, 1024 * rank}, Count: []int{64, 1024}}))
	harness.Get(file.WriteAtAll(f, mine, 0))
	require.NoError(t, f.Close())
	assert.Equal(t, len(mine), bytes.Count(harness.Get(os.ReadFile(f.Name())), mine[:1]))
}

func onOneToFiveRanks(t *testing.T, fn func(*testing.T, *comm.Comm)) {
	for ranks := 1; ranks <= 5; ranks++ {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) { harness.OnRanks(t, ranks, fn) })
	}
}

// Marks: short.
func TestWriteBeyondTheFileSizeLimit(t *testing.T) {
	t.Parallel()
	onOneToFiveRanks(t, func(t *testing.T, world *comm.Comm) {
		f := harness.CreateFile(t, world)
		signal.Ignore(unix.SIGXFSZ)
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 512 << 10, Max: unix.RLIM_INFINITY}))
		checkFullDisk(t, world, f, errhandler.ErrIO, errhandler.ErrNoSpace)
	})
}

// breakDescriptors makes every descriptor of the file fail at its next read or write.
func breakDescriptors(name string) {
	useless := harness.Get(unix.Open(name, unix.O_PATH, 0))
	for _, link := range harness.Get(filepath.Glob("/proc/self/fd/*")) {
		if target, _ := os.Readlink(link); target == name && filepath.Base(link) != fmt.Sprint(useless) {
			harness.Must(unix.Dup2(useless, harness.Get(strconv.Atoi(filepath.Base(link)))))
		}
	}
}

var losesADescriptor = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	rank, buf := world.Rank(), make([]byte, 1<<20)
	f, offset := harness.Get(file.Open(world, harness.Arg(0), file.ReadWrite|file.Create)), int64(rank<<20)
	if harness.Arg(2) == "view" {
		harness.Must(file.SetView[byte](f, 0, file.Block{Shape: []int{1024, 1024 * world.Size()}, Start: []int{0, 1024 * rank}, Count: []int{1024, 1024}}))
		offset = 0
	}
	harness.Get(file.WriteAtAll(f, buf, offset))
	if rank == 0 {
		breakDescriptors(harness.Arg(0))
	}
	_, err := map[string]func(*file.File, []byte, int64) (int, error){"read": file.ReadAtAll[byte], "write": file.WriteAtAll[byte]}[harness.Arg(1)](f, buf, offset)
	fmt.Println("failed:", err != nil && !errors.Is(err, io.EOF))
	harness.Must(world.Barrier())
	return harness.ErrDiverged
})

func TestOneRanksDescriptorFails(t *testing.T) {
	for _, args := range [][]string{{"read", "plain"}, {"write", "plain"}, {"read", "view"}, {"write", "view"}} {
		t.Run(fmt.Sprint(args), func(t *testing.T) {
			t.Parallel()
			ended := harness.Launch(t, 3, losesADescriptor.With(t.TempDir()+"/data").With(args...), "MPIGUARD_HANG_TIMEOUT=3s")
			if args[1] == "view" && ended.Status == 3 {
				ended.Says(`rank 0 +has failed inside the library, which leaves the others waiting`).Times(0, "only be slow")
			} else {
				ended.Exits(1).Times(3, "failed: true")
			}
		})
	}
}
