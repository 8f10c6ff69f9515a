package hangs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// scenario is a job of three ranks, with the patterns that its report must match.
type scenario struct {
	harness.Program
	report []string
}

func scene(fn func(ctx context.Context, world *comm.Comm, rank int) error, report ...string) scenario {
	return scenario{harness.DefineRun(func(ctx context.Context, world *comm.Comm) error { return fn(ctx, world, world.Rank()) }), report}
}

func receive(c *comm.Comm, source, tag int) error {
	return harness.Second(comm.Recv(c, make([]int, 1), source, tag))
}

const anyLine = ` +\S+ +hang_test\.go:\d+`

var provenHangs = map[string]scenario{
	"collective": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		go harness.Heartbeat()
		if rank == 1 {
			return nil
		}
		return world.Barrier()
	}, "rank 1 has reached Finalize", `ranks 0,2 +Barrier on "world" \(collective 1\)`+anyLine, `rank 1 +in Finalize`),
	"freed communicator": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		c := harness.Get(world.Dup())
		if rank == 0 {
			return c.Free()
		}
		return c.Barrier()
	}, "rank 0 has reached Finalize"),
	"request, while others work": scene(func(ctx context.Context, world *comm.Comm, rank int) error {
		if rank == 2 {
			return harness.Second(harness.Get(comm.Irecv(world, []int{0}, 0, 4)).Wait(ctx))
		}
		for rank == 1 {
			time.Sleep(5 * time.Millisecond)
			harness.Must(comm.Send(world, []int{0}, comm.ProcNull, 0))
		}
		return nil
	}, "rank 0 has reached Finalize while rank 2", `Irecv from 0, tag 4`),
	"Run's context, on Run's goroutine": scene(func(ctx context.Context, world *comm.Comm, rank int) error {
		if rank > 0 {
			return nil
		}
		go harness.Heartbeat()
		return harness.Second(harness.Get(comm.Issend(world, []int{0}, 1, 4)).Wait(ctx))
	}, "rank 1 has reached Finalize while rank 0 waits in Issend"),
	"Run's context, on goroutines that Run's waits for": scene(func(ctx context.Context, world *comm.Comm, rank int) error {
		var senders sync.WaitGroup
		for tag := range 2 * harness.Truth[int](rank == 0) {
			senders.Go(func() { harness.Get(harness.Get(comm.Issend(world, []int{0}, 1, tag)).Wait(ctx)) })
		}
		senders.Wait()
		return nil
	}, "rank 1 has reached Finalize while rank 0 waits in Issend"),
	"any source": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		if rank == 1 {
			return receive(world, comm.AnySource, comm.AnyTag)
		}
		return nil
	}, "every other member", `rank 1 +Recv from any rank, any tag`),
	"deferred Close": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		defer harness.Get(file.Open(world, os.DevNull, file.ReadOnly)).Close() //nolint:errcheck // As users write it.
		if rank == 1 {
			return nil
		}
		return world.Barrier()
	}, `rank 1 is in Close on "/dev/null"`),
}

func TestProvenHangs(t *testing.T) {
	for name, s := range provenHangs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 3, s.Program).Exits(3).Times(1, "mpiguard: the job can never end").Says(s.report...)
		})
	}
}

var deadlocks = map[string]scenario{
	"receive first, on a renumbered communicator": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		c := harness.Get(world.Split(0, -rank))
		harness.Must(c.SetName("halo"))
		return receive(c, []int{1, 2, 2}[rank], 7)
	}, `rank 0 +Recv from 1, tag 7 on "halo"`+anyLine, `ranks 1-2 +Recv from 0, tag 7`, "cycle: 0 waits for 1, 1 waits for 0"),
	"send first": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		return comm.Send(world, make([]byte, 1<<20), (rank+1)%3, 0)
	}, `rank 2 +Send to 0, tag 0`, "cycle: 0 waits for 1, 1 waits for 2, 2 waits for 0"),
	"Barrier against Allreduce": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		if rank > 0 {
			cell := []int{1}
			return comm.Allreduce(world, cell, cell, comm.Sum)
		}
		return world.Barrier()
	}, `rank 0 +Barrier`, `ranks 1-2 +Allreduce on "world" \(collective 1\)`, "cycle: 0 waits for 1, 1 waits for 0"),
	"window, file and request": scene(func(ctx context.Context, world *comm.Comm, rank int) error {
		w, _ := harness.AllocateWindow[int](world, 1)
		f := harness.Get(file.Open(world, os.DevNull, file.ReadOnly))
		return []func() error{w.Fence, f.Sync, func() error { return comm.WaitAll(ctx, harness.Get(world.Ibarrier())) }}[rank]()
	}, `rank 0 +Fence on .*`+anyLine, `rank 1 +Sync on "/dev/null" .*`+anyLine, `rank 2 +Ibarrier on "world" .*`+anyLine, "cycle: "),
	"lock, channel and Sendrecv": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		w, _ := harness.AllocateWindow[int](world, 1)
		if rank == 0 {
			harness.Must(w.Lock(win.LockExclusive, 0))
		}
		harness.Must(world.Barrier())
		switch rank {
		case 0:
			<-make(chan int)
		case 1:
			return errors.Join(w.Lock(win.LockExclusive, 0), win.Put(w, []int{1}, 0, 0), w.Unlock(0))
		}
		return harness.Second(comm.Sendrecv(world, make([]byte, 1<<20), 1, 3, nil, comm.ProcNull, 0))
	}, `rank 0 +waiting for another goroutine`, `rank 1 +(Lock|Put|Unlock) at 0`, `rank 2 +Sendrecv to 1, tag 3 on "world"`+anyLine),
}

// Marks: logic.
func TestDeadlockReports(t *testing.T) {
	for name, s := range deadlocks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 3, s.Program, "MPIGUARD_HANG_TIMEOUT=1s").Exits(3).Times(1, "mpiguard: no rank has made progress").Times(0, "only be slow").Says(s.report...)
		})
	}
}

var manyGoroutines = scene(func(_ context.Context, world *comm.Comm, rank int) error {
	first, next := harness.Get(world.Dup()), harness.Get(world.Dup())
	harness.Must(errors.Join(first.SetName("first"), next.SetName("next")))
	cell, long := []int{1}, make([]int, 1<<20)
	if rank == 0 {
		go func() { _, _ = comm.Recv(first, []int{0}, 1, 1) }()        // at: first, tag 1
		go func() { _, _ = comm.Recv(first, []int{0}, 1, 2) }()        // at: first, tag 2
		go func() { _, _ = comm.Recv(next, []int{0}, 1, 1) }()         // at: next, tag 1
		go func() { _ = comm.Send(next, long, 1, 3) }()                // at: next, tag 3
		go func() { _, _ = comm.Probe[int](next, 1, 4) }()             // at: next, tag 4
		go func() { _ = comm.Allreduce(next, cell, cell, comm.Sum) }() // at: short Allreduce
	}
	return receive(world, 1-rank, 0)
})

func TestEachGoroutineGetsItsOwnLine(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, manyGoroutines.Program, "MPIGUARD_HANG_TIMEOUT=1s").Exits(3).Says(
		`Recv from 1, tag 1 on "first" .*`+harness.Place("first, tag 1"), `Recv from 1, tag 2 on "first" .*`+harness.Place("first, tag 2"),
		`Recv from 1, tag 1 on "next" .*`+harness.Place("next, tag 1"), `Send to 1, tag 3 on "next" .*`+harness.Place("next, tag 3"),
		`Probe from 1, tag 4 on "next" .*`+harness.Place("next, tag 4"), `Allreduce on "next" .*`+harness.Place("short Allreduce"))
}

func TestSuspectedHangIsReportedOnceAndNotAborted(t *testing.T) {
	t.Parallel()
	reports := harness.ReportFolder(t) + "/new folder"
	j := harness.Start(t, 2, harness.TwoReceivers, "MPIGUARD_HANG_REPORT=300ms", "MPIGUARD_REPORT_DIR="+reports)
	j.Await("cycle: ")
	time.Sleep(1500 * time.Millisecond)
	j.Signal(0, syscall.SIGTERM)
	j.Wait().Exits(143).Times(1, "no rank has made progress").Times(0, "only be slow").
		Says(`ranks 0-1 +Recv from 0, tag 1 .*`+harness.Place("listener"), `rank 1 +Recv from 0, tag 2 .*`+harness.Place("worker"))

	var saved struct{ Lines []struct{ Doing string } }
	paths := harness.Get(filepath.Glob(reports + "/hang-*.json"))
	require.Len(t, paths, 1)
	require.NoError(t, json.Unmarshal(harness.Get(os.ReadFile(paths[0])), &saved))
	assert.Len(t, saved.Lines, 3)
}

func TestHeartbeatOnlyDelaysTheReport(t *testing.T) {
	t.Parallel()
	j := harness.Start(t, 2, harness.TwoReceivers.With("heartbeat"), "MPIGUARD_HANG_REPORT=400ms", "MPIGUARD_HANG_TIMEOUT=1m")
	assert.GreaterOrEqual(t, harness.Get(time.ParseDuration(j.Await(`no rank has made progress for (\S+)\n`)[1])), 2*time.Second)
	j.Await(`(?s) (sleeping|computing) +harness\.Heartbeat.*may only be slow`)
}

func TestStoppedRankIsNamed(t *testing.T) {
	for stopped, other := range []string{"1", "0"} {
		t.Run(other+" reports", func(t *testing.T) {
			t.Parallel()
			j := harness.Start(t, 2, harness.TwoReceivers, "MPIGUARD_HANG_REPORT=1s")
			j.PID(1 - stopped)
			j.Signal(stopped, syscall.SIGSTOP)
			j.Await(`rank ` + other + ` +Recv .*\n +rank ` + fmt.Sprint(stopped) + ` +did not answer`)
		})
	}
}

var correctJobs = map[string]scenario{
	"one slow rank, after another has finished": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		cell := []int{1}
		if rank == 1 {
			time.Sleep(harness.LongEnough)
		}
		return comm.Gather(world, cell, make([]int, 3), 0)
	}),
	"any source, and a message in flight": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		if rank == 0 {
			return errors.Join(receive(world, comm.AnySource, 1), receive(world, 2, 2))
		}
		if rank == 1 {
			time.Sleep(harness.LongEnough)
		}
		return comm.Send(world, []int{1}, 0, rank)
	}),
	"a listener that its own rank wakes": scene(func(_ context.Context, world *comm.Comm, rank int) error {
		if rank > 0 {
			return nil
		}
		heard := make(chan error)
		go func() { heard <- receive(world, comm.AnySource, 0) }()
		time.Sleep(harness.LongEnough)
		return errors.Join(comm.Send(world, []int{1}, 0, 0), <-heard)
	}),
	"a wait with a deadline": scene(func(ctx context.Context, world *comm.Comm, rank int) error {
		if rank > 0 {
			return nil
		}
		go harness.Heartbeat()
		ctx, cancel := context.WithTimeout(ctx, harness.LongEnough)
		defer cancel()
		request := harness.Get(comm.Irecv(world, []int{0}, 1, 0))
		_, _ = request.Wait(ctx)
		return request.Cancel()
	}),
}

var barrierFromCOnOneRank = scene(func(_ context.Context, world *comm.Comm, rank int) error {
	if rank == 2 {
		foreign.Barrier(harness.Get(world.Fortran()))
		return nil
	}
	if rank == 1 {
		time.Sleep(harness.LongEnough)
	}
	return world.Barrier()
})

// Marks: long, vendor.
func TestNoFalseAlarm(t *testing.T) {
	for name, s := range correctJobs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 3, s.Program, "MPIGUARD_HANG_REPORT=2s").Succeeds()
		})
	}
	t.Run("foreign collectives on some ranks", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 3, barrierFromCOnOneRank.Program, "MPIGUARD_HANG_REPORT=2s").Succeeds()
	})
}

var selectsOnATimer = scene(func(ctx context.Context, world *comm.Comm, rank int) error {
	if rank > 0 {
		return nil
	}
	go pprof.Do(ctx, pprof.Labels("job", "a, [b]"), func(ctx context.Context) {
		select {
		case <-time.After(5 * time.Second):
		case <-ctx.Done():
		}
		harness.Must(comm.Send(world, []int{1}, 0, 0))
	})
	return receive(world, comm.AnySource, 0)
})

var stoppedByAnEvent = harness.Define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Stop })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		if world.Rank() > 0 {
			return nil
		}
		time.AfterFunc(5*time.Second, func() { harness.Must(syscall.Kill(os.Getpid(), syscall.SIGUSR1)) })
		request := harness.Get(comm.Irecv(world, []int{0}, 1, 0))
		_, _ = request.Wait(ctx)
		return request.Cancel()
	})
})

// Marks: long, logic.
func TestWhatCanStillEndProvesNothing(t *testing.T) {
	for name, p := range map[string]harness.Program{"a labelled goroutine": selectsOnATimer.Program, "Run's context": stoppedByAnEvent} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 2, p, "GODEBUG=tracebacklabels=1").Succeeds()
		})
	}
}
