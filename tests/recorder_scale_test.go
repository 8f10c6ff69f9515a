package tests

import (
	"cmp"
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

// The last rank's writer inherits the filter, so the test sees its calls.
var recordsUnderWatch = define(func() {
	if cmp.Or(os.Getenv("OMPI_COMM_WORLD_RANK"), os.Getenv("PMI_RANK")) == "2" {
		useSlowDisk()
	}
	must(os.Setenv("MPIGUARD_REPORT_DIR", arg(0)))
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		time.Sleep(300 * time.Millisecond)
		return world.Barrier()
	})
})

func TestAHostHasOneRecordAndOneFlush(t *testing.T) {
	t.Parallel()
	var folder string
	var writes, flushes int
	began := time.Now()
	ended, _ := runOnSlowDisk(t, 3, recordsUnderWatch, func(c *diskCall) time.Duration {
		folder = cmp.Or(folder, filepath.Dir(c.path()))
		writes += truth[int](c.number == unix.SYS_PWRITE64)
		flushes += truth[int](c.number == unix.SYS_FSYNC || c.number == unix.SYS_SYNC_FILE_RANGE)
		return 0
	})
	ended.succeeds()
	require.Positive(t, writes)
	files := get(filepath.Glob(folder + "/flight-*"))
	require.Len(t, files, 1)
	const rankOffset, period = 12, 10 * time.Second
	isFirst := binary.LittleEndian.Uint32(get(os.ReadFile(files[0]))[rankOffset:]) == 2
	assert.LessOrEqual(t, flushes, truth[int](isFirst)+int(time.Since(began)/period))
}
