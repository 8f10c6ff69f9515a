//go:build full

// These tests need root, many ranks, a second MPI library or much time.

package tests

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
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

// inNamespaces runs the calling test again, in namespaces of its own, and tells whether this is that run.
func inNamespaces(t *testing.T, flags ...string) bool {
	if os.Getenv("TEST_IN_NAMESPACES") != "" {
		return true
	}
	args := append(flags, get(os.Executable()), "-test.run=^"+t.Name()+"$")
	for _, name := range []string{"test.timeout", "test.v", "kills", "seed"} {
		args = append(args, fmt.Sprintf("-%s=%v", name, flag.Lookup(name).Value))
	}
	ended := startCommand(t, exec.Command("unshare", args...), append(os.Environ(), "TEST_IN_NAMESPACES=1")...).wait().exits(0).says("PASS")
	if testing.Verbose() {
		t.Log(ended.text)
	}
	return false
}

func TestWriteToAFullDisk(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t, "--mount") {
		return
	}
	onOneToFiveRanks(t, func(t *testing.T, world *comm.Comm) {
		dir := sharedDir(t, world)
		if world.Rank() == 0 {
			require.NoError(t, syscall.Mount("small", dir, "tmpfs", 0, "size=512k"))
			defer func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()
		}
		defer func() { require.NoError(t, world.Barrier()) }()
		checkFullDisk(t, world, get(file.Open(world, dir+"/data", file.ReadWrite|file.Create)), errhandler.ErrNoSpace, errhandler.ErrIO)
	})
}

func TestWindowBeyondSharedMemory(t *testing.T) {
	if !inNamespaces(t, "--mount") {
		return
	}
	if os.Getenv("MPITEST_CALL") == "" {
		require.NoError(t, syscall.Mount("small", "/dev/shm", "tmpfs", 0, "size=128m"))
	}
	t.Setenv("OMPI_MCA_osc_sm_backing_directory", "/dev/shm")
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, allocate := range []func(*comm.Comm, int) (*win.Win, []byte, error){win.AllocateShared[byte], win.Allocate[byte]} {
			for _, mine := range []int{100 << 20, world.Rank() * 200 << 20} {
				err := third(allocate(world, mine))
				assert.ErrorIs(t, err, errhandler.ErrNoMem)
				assert.ErrorContains(t, err, "/dev/shm")
			}
			w, _, err := allocate(world, 30<<20)
			require.NoError(t, errors.Join(err, w.Free(), world.Barrier()))
		}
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

func TestStalledInitSaysSo(t *testing.T) {
	t.Parallel()
	start(t, 1, hello.with(":", "-n", "1").with(neverMeets...)).await("mpiguard: rank 0 .*Init is still waiting.*peers=off")
}

func TestOtherVendorsLauncher(t *testing.T) {
	t.Setenv("MPITEST_LAUNCHER", map[bool]string{true: "mpirun.mpich", false: "mpirun.openmpi"}[isOpenMPI()])
	launch(t, 2, hello).fails().times(0, "hello").says(`mpiguard: rank \d of 2 .*Init: .*uses ` + mpi.Library().Vendor + `.*launcher, (MPICH|Open MPI)'s`)
}

func TestExitIsToldOnAHostWithoutAShell(t *testing.T) {
	t.Parallel()
	hidden := skipsFinalize.with("exit 0", "1").flagged("unshare", "--mount", "bash", "-c", `mount --bind /dev/null /bin/sh && exec "$@"`, "rank")
	launch(t, 3, hidden).fails().says("mpiguard: rank 1 of 3 .*without Finalize")
}
