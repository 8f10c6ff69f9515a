//go:build full

package files

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

func TestWriteToAFullDisk(t *testing.T) {
	t.Parallel()
	if !harness.InNamespaces(t, "--mount") {
		return
	}
	onOneToFiveRanks(t, func(t *testing.T, world *comm.Comm) {
		dir := harness.SharedDir(t, world)
		if world.Rank() == 0 {
			require.NoError(t, syscall.Mount("small", dir, "tmpfs", 0, "size=512k"))
			defer func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()
		}
		defer func() { require.NoError(t, world.Barrier()) }()
		checkFullDisk(t, world, harness.Get(file.Open(world, dir+"/data", file.ReadWrite|file.Create)), errhandler.ErrNoSpace, errhandler.ErrIO)
	})
}

func TestWindowBeyondSharedMemory(t *testing.T) {
	if !harness.InNamespaces(t, "--mount") {
		return
	}
	if os.Getenv("MPITEST_CALL") == "" {
		require.NoError(t, syscall.Mount("small", "/dev/shm", "tmpfs", 0, "size=128m"))
	}
	t.Setenv("OMPI_MCA_osc_sm_backing_directory", "/dev/shm")
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, allocate := range []func(*comm.Comm, int) (*win.Win, []byte, error){win.AllocateShared[byte], win.Allocate[byte]} {
			for _, mine := range []int{100 << 20, world.Rank() * 200 << 20} {
				err := harness.Third(allocate(world, mine))
				assert.ErrorIs(t, err, errhandler.ErrNoMem)
				assert.ErrorContains(t, err, "/dev/shm")
			}
			w, _, err := allocate(world, 30<<20)
			require.NoError(t, errors.Join(err, w.Free(), world.Barrier()))
		}
	})
}
