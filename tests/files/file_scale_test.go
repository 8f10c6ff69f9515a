package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// openingsOf counts this process's descriptors that have the file open, and do not only hold its place.
func openingsOf(name string) (count int) {
	for _, link := range harness.Get(filepath.Glob("/proc/self/fd/*")) {
		target, _ := os.Readlink(link)
		var fd int
		harness.Get(fmt.Sscan(filepath.Base(link), &fd))
		if target == name && harness.Get(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0))&unix.O_PATH == 0 {
			count++
		}
	}
	return count
}

// refusal is a system call that is to fail if one of its arguments has a value, or always if that argument is negative.
type refusal struct {
	call     uint32
	argument int
	value    uint32
}

// refusing runs work on a thread on which those calls fail. The thread ends with it.
func refusing(refusals []refusal, work func()) {
	const load, firstArgument = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, 16
	var filter []unix.SockFilter
	for _, r := range refusals {
		at, value := uint32(firstArgument+8*r.argument), r.value
		if r.argument < 0 {
			at, value = 0, r.call
		}
		filter = append(filter, unix.SockFilter{Code: load}, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: r.call, Jf: 3},
			unix.SockFilter{Code: load, K: at}, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EIO)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		harness.Must(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
			panic(errno)
		}
		work()
	}()
	<-done
}

// exceptOnFirstRank is refusing, but lets the first rank make any call.
func exceptOnFirstRank(world *comm.Comm, refusals []refusal, work func()) {
	if world.Rank() == 0 {
		work()
	} else {
		refusing(refusals, work)
	}
}

var (
	sizeQueries = []refusal{{unix.SYS_LSEEK, 2, io.SeekEnd}, {unix.SYS_FSTAT, -1, 0}, {unix.SYS_NEWFSTATAT, -1, 0}}
	fileWrites  = []refusal{{unix.SYS_PWRITE64, -1, 0}, {unix.SYS_PWRITEV, -1, 0}}
)

func TestFileOperationsOfARank(t *testing.T) {
	harness.OnOneThreeAndSixRanks(t, func(t *testing.T, world *comm.Comm) {
		f, rank, size := harness.CreateFile(t, world), world.Rank(), world.Size()
		assert.LessOrEqual(t, openingsOf(f.Name()), 1+harness.Truth[int](rank == 0))
		content := func() string {
			harness.Publish(t, world, f)
			defer func() { require.NoError(t, world.Barrier()) }()
			return string(harness.Get(os.ReadFile(f.Name())))
		}

		// One rank writes small parts that touch, in whatever order, and beside an empty one.
		mine := []byte{byte('a' + size - 1 - rank)}
		exceptOnFirstRank(world, fileWrites, func() {
			assert.Equal(t, 1, harness.Get(file.WriteAtAll(f, mine, int64(size-1-rank))))
			assert.Equal(t, rank, harness.Get(file.WriteOrdered(f, bytes.Repeat([]byte{byte('0' + rank)}, rank))))
		})
		want := "abcdef"[:size] + "122333444455555"[:size*(size-1)/2]
		assert.Equal(t, want, content())
		// Parts with gaps are their own ranks' to write, and so are those that the first rank fails to.
		harness.Get(file.WriteAtAll(f, []byte{'-'}, int64(2*rank)))
		assert.Equal(t, size, strings.Count(content(), "-"))
		write := func() { harness.Get(file.WriteAtAll(f, []byte{'+'}[:min(rank, 1)], int64(rank))) }
		if rank == 0 {
			refusing(fileWrites, write)
		} else {
			write()
		}
		assert.Equal(t, size-1, strings.Count(content(), "+"))
		assert.LessOrEqual(t, openingsOf(f.Name()), 1+harness.Truth[int](rank == 0))

		// One rank reserves the room for blocks, and asks for the size before they are read.
		block, back := bytes.Repeat(mine, 8), make([]byte, 8)
		require.NoError(t, file.SetView[byte](f, 0, file.Block{Shape: []int{8, size}, Start: []int{0, rank}, Count: []int{8, 1}}))
		harness.Get(file.WriteAtAll(f, block, 0))
		assert.LessOrEqual(t, openingsOf(f.Name()), 1+harness.Truth[int](rank == 0))
		harness.Publish(t, world, f)
		exceptOnFirstRank(world, sizeQueries, func() { harness.Get(file.ReadAtAll(f, back, 0)) })
		assert.Equal(t, block, back)

		// Open MPI's default view has a seam at 4 MiB.
		const seam = 4 << 20
		require.NoError(t, errors.Join(f.Truncate(seam+100), f.Close()))
		f = harness.Get(file.Open(world, f.Name(), file.ReadOnly))
		refusing(sizeQueries, func() {
			assert.Error(t, harness.Second(f.Size()))
			assert.Equal(t, 25, harness.Get(file.ReadAt(f, make([]int32, 25), seam)))
		})
		require.NoError(t, world.Barrier())
		if rank == 0 {
			require.NoError(t, os.Truncate(f.Name(), seam+int64(10*(size%2)-2)))
		}
		require.NoError(t, world.Barrier())
		n, err := file.ReadAt(f, make([]int32, 25), seam-20)
		assert.ErrorIs(t, err, io.EOF)
		assert.Equal(t, 4+3*(size%2), n)
		require.NoError(t, f.Close())
	})
}
