//go:build full

package tests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/win"
)

// marked returns zeros with a mark at each end. Its untouched pages take no memory.
func marked(n int) []byte {
	buf := make([]byte, n)
	buf[0], buf[n-1] = 1, 2
	return buf
}

func assertMarked(t *testing.T, buf []byte) {
	t.Helper()
	assert.True(t, buf[0] == 1 && buf[len(buf)-1] == 2 && bytes.Count(buf, []byte{0}) == len(buf)-2)
}

func TestMessageOverFourGiB(t *testing.T) {
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		const length = 1<<32 + 5
		if world.Rank() == 0 {
			require.NoError(t, comm.Send(world, marked(length), 1, 0))
			return
		}
		buf := make([]byte, length)
		assert.Equal(t, length, get(comm.Recv(world, buf, 0, 0)).Count)
		assertMarked(t, buf)
	})
}

func TestBuffersOverTwoGiB(t *testing.T) {
	const length = 1<<31 + 5
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		// Rank 0 has the marks, and rank 1 gets them in three ways.
		buf, second := marked(length), world.Rank() == 1
		check := func() {
			if assertMarked(t, buf); second {
				buf[0], buf[length-1] = 0, 0
			}
		}
		check()
		require.NoError(t, comm.Bcast(world, buf, 0))
		check()

		f := create(t, world)
		get(file.WriteAtAll(f, buf[:length*(1-world.Rank())], 0))
		require.NoError(t, world.Barrier())
		get(file.ReadAtAll(f, buf[:length*world.Rank()], 0))
		require.NoError(t, errors.Join(f.Truncate(0), f.Close()))
		if check(); second {
			buf = nil
			debug.FreeOSMemory()
		}

		w, memory := allocate[byte](world, length*world.Rank())
		require.NoError(t, errors.Join(w.Fence(), win.Put(w, buf, 1, 0), w.Fence()))
		if second {
			assertMarked(t, memory)
		}
		require.NoError(t, w.Free())
	})
}

// inNamespaces runs the calling test again, in namespaces of its own, and tells whether this is that run.
func inNamespaces(t *testing.T, flags ...string) bool {
	if os.Getenv("TEST_IN_NAMESPACES") != "" {
		return true
	}
	args := append(flags, get(os.Executable()), "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	startCommand(t, exec.Command("unshare", args...), append(os.Environ(), "TEST_IN_NAMESPACES=1")...).wait().exits(0).says("PASS")
	return false
}

func TestWriteToAFullDisk(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--mount") {
		return
	}
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		dir := sharedDir(t, world)
		if world.Rank() == 0 {
			require.NoError(t, syscall.Mount("small", dir, "tmpfs", 0, "size=512k"))
			defer func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()
		}
		checkFullDisk(t, world, get(file.Open(world, dir+"/data", file.ReadWrite|file.Create)), errhandler.ErrNoSpace, errhandler.ErrIO)
	})
}

// With more ranks than the tree's fan-out, rank 1 passes messages on for rank 2.
var deepTree = define(func() {
	mpi.OnEvent(func(e mpi.Event) mpi.Action { return mpi.Stop })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		if ready(world); world.Rank() == 0 {
			for !exists(arg(0)) {
				time.Sleep(20 * time.Millisecond)
			}
			must(mpi.Notify(errDiverged))
		}
		<-ctx.Done()
		fmt.Printf("rank %d has heard.\n", world.Rank())
		return nil
	})
})

func TestEventsGoAroundAStoppedRank(t *testing.T) {
	const ranks = 34
	flag := t.TempDir() + "/go"
	j := start(t, ranks, deepTree.with(flag))
	for rank := range ranks {
		j.pid(rank)
	}
	j.signal(1, syscall.SIGSTOP)
	touch(t, flag)
	j.await(`rank 2 has heard`)
	j.signal(1, syscall.SIGCONT)
	j.wait().succeeds().times(ranks, "has heard")
}

func TestOtherVendorsLauncher(t *testing.T) {
	t.Setenv("MPITEST_LAUNCHER", map[bool]string{true: "mpirun.mpich", false: "mpirun.openmpi"}[isOpenMPI()])
	launch(t, 2, hello).fails().times(0, "hello").says(`mpiguard: rank \d of 2 .*Init: .*uses ` + mpi.Library().Vendor + `.*launcher, (MPICH|Open MPI)'s`)
}
