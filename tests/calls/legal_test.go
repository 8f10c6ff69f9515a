package calls

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

func checkWhatMPIAllows(t *testing.T, world *comm.Comm) {
	previous, next := harness.Neighbours(world)
	rank, cell, long := world.Rank(), []int{0}, make([]int, 1<<17)

	var null *comm.Request
	assert.Equal(t, comm.Status{Source: comm.AnySource, Tag: comm.AnyTag}, harness.Get(null.Wait(context.Background())))
	receive := harness.Get(comm.Irecv(world, cell, previous, 0))
	require.NoError(t, comm.Send(world, []int{rank}, next, 0))
	index, _, err := comm.WaitAny(context.Background(), nil, receive, nil)
	require.NoError(t, errors.Join(err, comm.WaitAll(context.Background(), nil, receive)))
	assert.Equal(t, []int{1, previous}, []int{index, cell[0]})

	harness.Get(comm.Sendrecv(world, cell, comm.ProcNull, 0, cell, comm.ProcNull, 0))
	require.NoError(t, comm.WaitAll(context.Background(), harness.Get(comm.Irecv(world, cell, comm.ProcNull, 0)), harness.Get(comm.Isend(world, cell, comm.ProcNull, 0))))

	persistent := harness.Get(comm.SendInit(world, slices.Repeat([]int{2}, len(long)), next, 1))
	require.NoError(t, errors.Join(harness.Get(comm.Isend(world, slices.Repeat([]int{1}, len(long)), next, 1)).Free(), persistent.Start(), persistent.Free()))
	runtime.GC()
	for want := 1; want <= 2; want++ {
		harness.Get(comm.Recv(world, long, previous, 1))
		assert.Equal(t, want, long[len(long)-1])
	}

	c := harness.Get(world.Dup())
	batch := harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(c, cell, previous, 0)), harness.Get(comm.SendInit(c, []int{-rank}, next, 0))))
	require.NoError(t, errors.Join(c.Free(), batch.Run(context.Background()), batch.Run(context.Background()), batch.Free()))
	assert.Equal(t, -previous, cell[0])

	sameParity := slices.DeleteFunc(harness.Sequence(world.Size(), func(i int) int { return i }), func(i int) bool { return i%2 != rank%2 })
	half := harness.Get(world.Create(sameParity))
	assert.Equal(t, []int{rank / 2, len(sameParity)}, []int{half.Rank(), half.Size()})
	require.NoError(t, half.Free())
	if world.Size() > 1 {
		assert.ErrorIs(t, harness.Second(world.Create([]int{rank % 2, 1 - rank%2})), errhandler.ErrNotSame)
	}

	if rank == 0 {
		require.NoError(t, comm.Gatherv(world, []int{5}, cell, append([]int{1}, make([]int, world.Size()-1)...), 0))
	} else {
		require.NoError(t, comm.Gatherv[float32](world, nil, nil, nil, 0))
	}
	require.NoError(t, harness.Get(file.Hints{"romio_lustre_cb_lock_ahead_num_extents": "8"}.Open(world, os.DevNull, file.ReadOnly)).Close())
}

// Marks: race.
func TestWhatMPIAllows(t *testing.T) {
	for _, check := range []string{"off", "on"} {
		for _, ranks := range []int{1, 3} {
			t.Run(fmt.Sprint(check, ranks), func(t *testing.T) {
				t.Setenv("MPIGUARD_CHECK", check)
				harness.OnRanks(t, ranks, checkWhatMPIAllows)
			})
		}
	}
}

var forgetsSends = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 0 {
		return harness.Get(comm.Isend(world, make([]int, 1<<20), 1, 0)).Free()
	}
	time.Sleep(harness.LongEnough)
	return harness.Second(comm.Recv(world, make([]int, 1<<20), 0, 0))
})

func TestFreedSendIsNoLeak(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, forgetsSends).Succeeds()
}

// Marks: race.
func TestWaitAnyGivesEachRequestOnce(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, world *comm.Comm) {
		const requests = 64
		for range 200 {
			list := harness.Sequence(requests, func(int) *comm.Request { return harness.Get(comm.Irecv(world, []int{0}, comm.ProcNull, 0)) })
			var given atomic.Int32
			var wg sync.WaitGroup
			for range 4 {
				wg.Go(func() {
					for index, _, _ := comm.WaitAny(context.Background(), list...); index != comm.Undefined; index, _, _ = comm.WaitAny(context.Background(), list...) {
						given.Add(1)
					}
				})
			}
			wg.Wait()
			require.EqualValues(t, requests, given.Load())
		}
	})
}

func TestForeignOperationWrittenInGo(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 3, func(t *testing.T, world *comm.Comm) {
		previous, next := harness.Neighbours(world)
		foreign.StartSumInGo(harness.Get(world.Fortran()), world.Rank()+1)
		for range 20 {
			var onStack [2]int
			harness.Get(comm.Sendrecv(world, onStack[:1], next, 0, onStack[1:], previous, 0))
		}
		assert.Equal(t, 6, foreign.FinishSum())
	})
}

func TestOwnerCompletesOurAccesses(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, handsBack := range []bool{false, true} {
			theirs := foreign.MakeWin(harness.Get(world.Fortran()))
			w := harness.Get(win.FromFortran(theirs))
			require.NoError(t, errors.Join(w.Fence(), win.Put(w, []int32{7}, 1-world.Rank(), 0)))
			foreign.Fence(theirs)
			if handsBack {
				require.NoError(t, w.Free())
			}
			foreign.FreeWin(theirs)
			runtime.GC()
			runtime.GC()
			time.Sleep(20 * time.Millisecond) // A leaked pin panics on the collector's goroutine.
		}
	})
}

var notifiesLast = harness.Define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return map[string]mpi.Action{"handled": mpi.Handled}[harness.Arg(0)] })
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		if world.Rank() == 1 {
			return mpi.Notify(harness.ErrDiverged)
		}
		if harness.Arg(0) == "waits" {
			return harness.Receive(world, 1, 0)
		}
		return nil
	})
})

// The interval is longer than a job's deadline.
func TestPollIntervalDoesNotDelayTheEnd(t *testing.T) {
	t.Setenv("MPITEST_TIMEOUT", "40s")
	harness.Launch(t, 3, notifiesLast.With("handled"), "MPIGUARD_POLL_INTERVAL=1m").Succeeds()
	harness.Launch(t, 3, notifiesLast.With("waits"), "MPIGUARD_POLL_INTERVAL=1m").Exits(1)
}

func TestReportDirCanBeOff(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.Launch(t, 2, harness.EndsEarly.With("error").Flagged("env", "-C", dir), "MPIGUARD_REPORT_DIR= Off").Exits(1)
	assert.Empty(t, harness.Get(os.ReadDir(dir)))
}
