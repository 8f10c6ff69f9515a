package tests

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
)

// outlastsAProof is a wait within which a false proof would end the job.
const outlastsAProof = 4500 * time.Millisecond

func createOn(c *comm.Comm, path string) *file.File {
	return get(file.Open(c, path, file.ReadWrite|file.Create))
}

// Rank 0 meets the slow disk on its own, and any other rank waits for it.
var stallsOnItsDisk = defineRun(func(_ context.Context, world *comm.Comm) error {
	shared, path := devNull(world), arg(1)+"/data"
	if arg(0) == "Close" {
		must(shared.Close())
	}
	if world.Rank() == 0 {
		own := createOn(mpi.Self(), path)
		get(file.WriteAt(own, []int{1}, 0)) // MPICH does not sync a file that nobody has written to.
		useSlowDisk()
		switch arg(0) {
		case "Sync":
			must(own.Sync())
		case "Save":
			must(checkpoint.Save(mpi.Self(), path+".saved", checkpoint.Array("cells", []int{1})))
		}
		must(own.Close())
	}
	if arg(0) == "Close" {
		return nil
	}
	return shared.Close()
})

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
			left := outlastsAProof
			ended, delayed := runOnSlowDisk(t, c.ranks, stallsOnItsDisk.with(c.call), func(d *diskCall) (pause time.Duration) {
				if d.number == c.stalled {
					pause, left = left, 0
				}
				return pause
			}, "MPIGUARD_CHECK="+c.check)
			ended.succeeds()
			assert.Equal(t, outlastsAProof, delayed)
		})
	}
}

var sendsInTheBackground = defineRun(func(ctx context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		request := get(comm.Issend(world, []int{1}, 1, 0))
		go func() { _, _ = request.Wait(ctx) }()
		time.Sleep(outlastsAProof)
	}
	return nil
})

func TestRunsContextEndsAWaitOnAnotherGoroutine(t *testing.T) {
	t.Parallel()
	launch(t, 2, sendsInTheBackground).exits(0).times(0, "can never end")
}

// Rank 2 has made one collective through C, so it seems to be behind when it reaches Finalize.
var seemsBehind = defineRun(func(_ context.Context, world *comm.Comm) error {
	switch world.Rank() {
	case 2:
		foreign.Barrier(get(world.Fortran()))
	case 1:
		must(world.Barrier())
		time.Sleep(outlastsAProof)
	default:
		must(world.Barrier())
	}
	return comm.Gather(world, []int{1}, make([]int, 3), 0)
})

// The receiver's peer is in Finalize, and a third rank ends the wait.
var revokesLate = defineRun(func(_ context.Context, world *comm.Comm) error {
	c := get(world.Dup())
	must(c.SetErrhandler(errhandler.Return))
	switch world.Rank() {
	case 0:
		if err := receive(c, 1, 0); !errors.Is(err, errhandler.ErrRevoked) {
			return err
		}
	case 2:
		time.Sleep(outlastsAProof)
		must(ulfm.Revoke(c))
	}
	return c.Free()
})

func TestWhatAnotherRankCanEndProvesNothing(t *testing.T) {
	t.Run("a foreign collective", func(t *testing.T) {
		t.Parallel()
		launch(t, 3, seemsBehind).succeeds()
	})
	t.Run("a revocation", func(t *testing.T) {
		needULFM(t)
		t.Parallel()
		launch(t, 3, tolerant(revokesLate)).succeeds()
	})
}

func TestHangIsProvenUnderULFM(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 3, tolerant(provenHangs["freed communicator"].program)).fails().says("can never end: rank 0 has reached Finalize")
}

var deadlocksBesideASpare = defineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Config{Spares: 1}.Run(ctx, world, func(_ context.Context, c *comm.Comm) error { return receive(c, 1-c.Rank(), 0) }) // at: spare
})

func TestSpareDoesNotHideADeadlock(t *testing.T) {
	for name, p := range map[string]program{"plain": deadlocksBesideASpare, "ulfm": tolerant(deadlocksBesideASpare)} {
		t.Run(name, func(t *testing.T) {
			if name == "ulfm" {
				needULFM(t)
			}
			t.Parallel()
			launch(t, 3, p, "MPIGUARD_HANG_TIMEOUT=1s").fails().times(0, "only be slow|sleeping").
				says("cycle: 0 waits for 1, 1 waits for 0", `rank 2 +the spare of ulfm.Run .*`+place("spare"))
		})
	}
}

// At the disk's rate, so many bytes take longer than the jobs' hang_timeout.
const (
	steadyBytes   = 12 << 20
	steadyTime    = 3 * time.Second
	steadyTimeout = "MPIGUARD_HANG_TIMEOUT=2s"
)

// Only rank 0's disk is slow, and only once the call's input is in place.
var worksSteadily = defineRun(func(_ context.Context, world *comm.Comm) error {
	path, data, back := arg(1)+"/data", make([]byte, steadyBytes), make([]byte, steadyBytes)
	for i := range data {
		data[i] = byte(i%251 + world.Rank())
	}
	slowFrom := func(calls ...string) {
		if world.Rank() == 0 && slices.Contains(calls, arg(0)) {
			useSlowDisk()
		}
	}
	switch arg(0) {
	case "Save", "Save's sync", "Load":
		slowFrom("Save", "Save's sync")
		must(checkpoint.Save(world, path, checkpoint.Array("cells", data)))
		slowFrom("Load")
		must(checkpoint.Load(world, path, checkpoint.Array("cells", back)))
	default:
		f := createOn(world, path)
		const row = 4096
		block := file.Block{Shape: []int{steadyBytes / row, row * world.Size()}, Start: []int{0, row * world.Rank()}, Count: []int{steadyBytes / row, row}}
		must(file.SetView[byte](f, 0, block))
		slowFrom("WriteAtAll", "Sync")
		get(file.WriteAtAll(f, data, 0))
		must(f.Sync())
		slowFrom("ReadAt")
		get(file.ReadAt(f, back, 0))
		must(f.Close())
	}
	if !slices.Equal(data, back) {
		return errors.New("other bytes have come back")
	}
	return nil
})

// slowTransfers delays reads and writes until they have taken steadyTime.
func slowTransfers() func(*diskCall) time.Duration {
	left := steadyBytes
	return func(c *diskCall) time.Duration {
		bytes := min(c.moves(), left)
		left -= bytes
		return steadyTime * time.Duration(bytes) / steadyBytes
	}
}

// slowWriteback takes writes at once, as a cache does, and delays whatever waits for them to reach the disk.
func slowWriteback() func(*diskCall) time.Duration {
	dirty := 0
	return func(c *diskCall) time.Duration {
		bytes := 0
		switch {
		case c.number == unix.SYS_PWRITE64, c.number == unix.SYS_PWRITEV:
			dirty += c.moves()
		case c.number == unix.SYS_FSYNC:
			bytes = dirty
		case c.number == unix.SYS_SYNC_FILE_RANGE && c.arguments[3]&unix.SYNC_FILE_RANGE_WAIT_AFTER != 0:
			bytes = min(int(c.arguments[2]), dirty)
		}
		dirty -= bytes
		return steadyTime * time.Duration(bytes) / steadyBytes
	}
}

func TestBytesMovedAreProgress(t *testing.T) {
	for call, c := range map[string]struct {
		ranks int
		disk  func() func(*diskCall) time.Duration
	}{
		"Save": {1, slowTransfers}, "Save's sync": {1, slowWriteback}, "Load": {1, slowTransfers},
		"WriteAtAll": {2, slowTransfers}, "Sync": {1, slowWriteback}, "ReadAt": {1, slowTransfers},
	} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			ended, delayed := runOnSlowDisk(t, c.ranks, worksSteadily.with(call), c.disk(), steadyTimeout)
			ended.succeeds()
			require.Greater(t, delayed, steadyTime*9/10, "the disk should have been slow")
		})
	}
}

var mapsAlone = defineRun(func(ctx context.Context, world *comm.Comm) error {
	const count = 15
	return second(tasks.Map(ctx, world, make([]int, count), func(context.Context, int) (int, error) {
		time.Sleep(steadyTime / count)
		return 0, nil
	}))
})

func TestFinishedTasksAreProgress(t *testing.T) {
	t.Parallel()
	launch(t, 1, mapsAlone, steadyTimeout).succeeds()
}
