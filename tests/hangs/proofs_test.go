package hangs

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func createOn(c *comm.Comm, path string) *file.File {
	return harness.Get(file.Open(c, path, file.ReadWrite|file.Create))
}

// Rank 0 meets the slow disk on its own, and any other rank waits for it.
var stallsOnItsDisk = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	shared, path := harness.DevNull(world), harness.Arg(1)+"/data"
	if harness.Arg(0) == "Close" {
		harness.Must(shared.Close())
	}
	if world.Rank() == 0 {
		own := createOn(mpi.Self(), path)
		harness.Get(file.WriteAt(own, []int{1}, 0)) // MPICH does not sync a file that nobody has written to.
		harness.UseSlowDisk()
		switch harness.Arg(0) {
		case "Sync":
			harness.Must(own.Sync())
		case "Save":
			harness.Must(checkpoint.Save(mpi.Self(), path+".saved", checkpoint.Array("cells", []int{1})))
		}
		harness.Must(own.Close())
	}
	if harness.Arg(0) == "Close" {
		return nil
	}
	return shared.Close()
})

// Marks: long, logic.
func TestSlowDiskProvesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		call    string
		ranks   int
		stalled uint32
		check   string
	}{
		"Close, while the others are in Finalize": {"Close", 3, unix.SYS_CLOSE, "off"},
		"Save, while another is in Close":         {"Save", 2, unix.SYS_FSYNC, "off"},
		"Sync on one rank, under strict":          {"Sync", 1, unix.SYS_FSYNC, "strict"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			left := harness.OutlastsAProof
			ended, delayed := harness.RunOnSlowDisk(t, c.ranks, stallsOnItsDisk.With(c.call), func(d *harness.DiskCall) (pause time.Duration) {
				if d.Number == c.stalled {
					pause, left = left, 0
				}
				return pause
			}, "MPIGUARD_CHECK="+c.check)
			ended.Succeeds()
			assert.Equal(t, harness.OutlastsAProof, delayed)
		})
	}
}

var sendsInTheBackground = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		request := harness.Get(comm.Issend(world, []int{1}, 1, 0))
		go func() { _, _ = request.Wait(ctx) }()
		time.Sleep(harness.OutlastsAProof)
	}
	return nil
})

func TestRunsContextEndsAWaitOnAnotherGoroutine(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, sendsInTheBackground).Exits(0).Times(0, "can never end")
}

// Rank 2 has made one collective through C, so it seems to be behind when it reaches Finalize.
var seemsBehind = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	switch world.Rank() {
	case 2:
		foreign.Barrier(harness.Get(world.Fortran()))
	case 1:
		harness.Must(world.Barrier())
		time.Sleep(harness.OutlastsAProof)
	default:
		harness.Must(world.Barrier())
	}
	return comm.Gather(world, []int{1}, make([]int, 3), 0)
})

// The receiver's peer is in Finalize, and a third rank ends the wait.
var revokesLate = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	c := harness.Get(world.Dup())
	harness.Must(c.SetErrhandler(errhandler.Return))
	switch world.Rank() {
	case 0:
		if err := receive(c, 1, 0); !errors.Is(err, errhandler.ErrRevoked) {
			return err
		}
	case 2:
		time.Sleep(harness.OutlastsAProof)
		harness.Must(ulfm.Revoke(c))
	}
	return c.Free()
})

func TestWhatAnotherRankCanEndProvesNothing(t *testing.T) {
	t.Run("a foreign collective", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 3, seemsBehind).Succeeds()
	})
	t.Run("a revocation", func(t *testing.T) {
		harness.NeedULFM(t)
		t.Parallel()
		harness.Launch(t, 3, harness.Tolerant(revokesLate)).Succeeds()
	})
}

func TestHangIsProvenUnderULFM(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 3, harness.Tolerant(provenHangs["freed communicator"].Program)).Fails().Says("can never end: rank 0 has reached Finalize")
}

var deadlocksBesideASpare = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Config{Spares: 1}.Run(ctx, world, func(_ context.Context, c *comm.Comm) error { return receive(c, 1-c.Rank(), 0) }) // at: spare
})

func TestSpareDoesNotHideADeadlock(t *testing.T) {
	for name, p := range map[string]harness.Program{"plain": deadlocksBesideASpare, "ulfm": harness.Tolerant(deadlocksBesideASpare)} {
		t.Run(name, func(t *testing.T) {
			if name == "ulfm" {
				harness.NeedULFM(t)
			}
			t.Parallel()
			harness.Launch(t, 3, p, "MPIGUARD_HANG_TIMEOUT=1s").Fails().Times(0, "only be slow|sleeping").
				Says("cycle: 0 waits for 1, 1 waits for 0", `rank 2 +the spare of ulfm.Run .*`+harness.Place("spare"))
		})
	}
}

// Only rank 0's disk is slow, and only once the call's input is in place.
var worksSteadily = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	path, data, back := harness.Arg(1)+"/data", make([]byte, harness.SteadyBytes), make([]byte, harness.SteadyBytes)
	for i := range data {
		data[i] = byte(i%251 + world.Rank())
	}
	slowFrom := func(calls ...string) {
		if world.Rank() == 0 && slices.Contains(calls, harness.Arg(0)) {
			harness.UseSlowDisk()
		}
	}
	switch harness.Arg(0) {
	case "Save", "Save's sync", "Load":
		slowFrom("Save", "Save's sync")
		harness.Must(checkpoint.Save(world, path, checkpoint.Array("cells", data)))
		slowFrom("Load")
		harness.Must(checkpoint.Load(world, path, checkpoint.Array("cells", back)))
	default:
		f := createOn(world, path)
		const row = 4096
		block := file.Block{Shape: []int{harness.SteadyBytes / row, row * world.Size()}, Start: []int{0, row * world.Rank()}, Count: []int{harness.SteadyBytes / row, row}}
		harness.Must(file.SetView[byte](f, 0, block))
		slowFrom("WriteAtAll", "Sync")
		harness.Get(file.WriteAtAll(f, data, 0))
		harness.Must(f.Sync())
		slowFrom("ReadAt")
		harness.Get(file.ReadAt(f, back, 0))
		harness.Must(f.Close())
	}
	if !slices.Equal(data, back) {
		return errors.New("other bytes have come back")
	}
	return nil
})

// slowWriteback takes writes at once, as a cache does, and delays whatever waits for them to reach the disk.
func slowWriteback() func(*harness.DiskCall) time.Duration {
	dirty := 0
	return func(c *harness.DiskCall) time.Duration {
		bytes := 0
		switch {
		case c.Number == unix.SYS_PWRITE64, c.Number == unix.SYS_PWRITEV:
			dirty += c.Moves()
		case c.Number == unix.SYS_FSYNC:
			bytes = dirty
		case c.Number == unix.SYS_SYNC_FILE_RANGE && c.Arguments[3]&unix.SYNC_FILE_RANGE_WAIT_AFTER != 0:
			bytes = min(int(c.Arguments[2]), dirty)
		}
		dirty -= bytes
		return harness.SteadyTime * time.Duration(bytes) / harness.SteadyBytes
	}
}

// Marks: long, logic.
func TestBytesMovedAreProgress(t *testing.T) {
	for call, c := range map[string]struct {
		ranks int
		disk  func() func(*harness.DiskCall) time.Duration
	}{
		"Save": {1, harness.SlowTransfers}, "Save's sync": {1, slowWriteback}, "Load": {1, harness.SlowTransfers},
		"WriteAtAll": {2, harness.SlowTransfers}, "Sync": {1, slowWriteback}, "ReadAt": {1, harness.SlowTransfers},
	} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			ended, delayed := harness.RunOnSlowDisk(t, c.ranks, worksSteadily.With(call), c.disk(), harness.SteadyTimeout)
			ended.Succeeds()
			require.Greater(t, delayed, harness.SteadyTime*9/10, "the disk should have been slow")
		})
	}
}

var mapsAlone = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	const count = 15
	return harness.Second(tasks.Map(ctx, world, make([]int, count), func(context.Context, int) (int, error) {
		time.Sleep(harness.SteadyTime / count)
		return 0, nil
	}))
})

func TestFinishedTasksAreProgress(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, mapsAlone, harness.SteadyTimeout).Succeeds()
}
