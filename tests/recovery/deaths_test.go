package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// A launcher that is killed leaves its folder behind, and a later one with the same process ID uses it again.
func TestDeathsOfAnEarlierJobDoNotCount(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	const leaveCount = `printf '\n\n\n' >"$PMIX_SERVER_TMPDIR/mpiguard-$PMIX_NAMESPACE" && exec "$@"`
	job := harness.Tolerant(harness.FailsInRun.With("kill", "1").Flagged("sh", "-c", leaveCount, "sh"))
	ended := harness.Launch(t, 3, job).Exits(0).Says("ulfm.Run has recovered")
	assert.NotContains(t, ended.Text, "as every rank has")
}

func TestLastRankNeverDiesQuietly(t *testing.T) {
	harness.NeedULFM(t)
	for _, c := range []struct {
		how, who, peers string
		ranks, status   int
	}{
		{"panic", "all", "on", 1, 2}, {"panic", "all", "on", 4, 2}, {"panic", "all", "off", 3, 2}, {"panic", "in turn", "on", 3, 2},
		{"goroutine", "all", "on", 4, 2}, {"crash", "all", "on", 4, 139}, {"kill", "all", "on", 3, 1}, {"log", "1", "on", 4, 1},
		{"goroutine", "1", "on", 3, 0}, {"crash", "02", "on", 4, 0}, {"panic", "1", "off", 3, 0},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, c.ranks, harness.FailsInRun.With(c.how, c.who).Flagged(harness.ULFMForAll...), "MPIGUARD_PEERS="+c.peers).Exits(c.status).Says("a bad cell|SIGSEGV|as every rank has")
		})
	}
}

// Marks: long.
func TestAbortEndsEveryRankUnderULFM(t *testing.T) {
	harness.NeedULFM(t)
	for how, status := range map[string]int{"fatal": 1, "panic": 2, "goroutine": 2, "abort": 7, "signal": 143, "crash": 139} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 5, harness.Tolerant(harness.AbortsAlone.With(how)), "MPIGUARD_PEERS="+map[bool]string{true: "off", false: "on"}[how == "abort"]).
				Exits(status).Says("mpiguard: rank 1 of 5")
		})
	}
	t.Run("a stopped rank", func(t *testing.T) {
		t.Parallel()
		j := harness.Start(t, 4, harness.Tolerant(harness.AbortsAlone.With("abort")))
		j.Signal(0, syscall.SIGSTOP)
		j.Wait().Exits(7)
	})
	t.Run("a stuck launcher, once all ranks are killed", func(t *testing.T) {
		t.Parallel()
		j := harness.Start(t, 2, harness.Tolerant(sleeps))
		ranks := []int{j.PID(0), j.PID(1)}
		harness.Must(j.Cmd.Process.Signal(syscall.SIGSTOP))
		for _, pid := range ranks {
			harness.Must(syscall.Kill(pid, syscall.SIGKILL))
		}
		j.Wait().Fails().Says("as every rank has")
	})
	t.Run("a dead rank", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 5, harness.Tolerant(abortsAfterARecovery)).Exits(7)
	})
}

var sleeps = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Ready(world)
	time.Sleep(time.Hour)
	return nil
})

var abortsAfterARecovery = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			harness.FailBy(map[int]string{5: "kill", 4: "abort"}[c.Size()], c)
		}
		return c.Barrier()
	})
})

// The odd and the even ranks each have a ulfm.Run, and the even ones are soon done.
var inGroups = harness.Define(func() {
	if harness.Arg(0) == "one handler" {
		mpi.OnEvent(func(mpi.Event) mpi.Action {
			return map[bool]mpi.Action{true: mpi.WindDown, false: mpi.Pass}[mpi.World().Rank() == 2]
		})
	}
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		group := harness.Get(world.Split(world.Rank()%2, 0))
		harness.Must(ulfm.Run(ctx, group, func(_ context.Context, c *comm.Comm) error {
			if harness.Arg(0) == "group panics" && world.Rank()%2 == 1 {
				panic("a bad cell")
			}
			if harness.Arg(0) == "inside" && world.Rank() == 1 {
				time.Sleep(500 * time.Millisecond)
				harness.Die()
			}
			return c.Barrier()
		}))
		if harness.Arg(0) != "inside" && world.Rank() == 1 {
			time.Sleep(500 * time.Millisecond)
			harness.Die()
		}
		return group.Free()
	})
})

var recoversUnasked = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	harness.Must(world.Barrier())
	if world.Rank() == 1 {
		time.Sleep(100 * time.Millisecond)
		harness.Die()
	}
	_ = world.Barrier()
	_ = ulfm.Revoke(world)
	return harness.Get(ulfm.Shrink(world)).Free()
}, mpi.WithErrhandler(errhandler.Return))

func TestDeathsAreForgivenOrFatal(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	const unforgiven = `a rank has died: rank \d; .*ulfm\.Run.*mpi\.OnEvent`
	harness.Launch(t, 4, harness.Tolerant(inGroups.With("inside"))).Recovers()
	harness.Launch(t, 4, harness.Tolerant(inGroups.With("one handler"))).Recovers()
	harness.Launch(t, 4, harness.Tolerant(inGroups.With("outside"))).Exits(1).Times(1, unforgiven)
	harness.Launch(t, 4, harness.Tolerant(inGroups.With("group panics"))).Exits(2).Says("a bad cell", unforgiven)
	harness.Launch(t, 3, harness.Tolerant(recoversUnasked), "MPIGUARD_POLL_INTERVAL=1m").Exits(1).Times(1, unforgiven)
	harness.Launch(t, 3, recoversUnasked.Flagged(harness.ULFMForAll...), "MPIGUARD_PEERS=off").Exits(1).Says(unforgiven)
}

//nolint:errcheck // As users write it.
var failsBesideObjects = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	err := ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		var collective func() error
		if harness.Arg(0) == "part" {
			part, err := c.Dup()
			if err != nil {
				return err
			}
			defer part.Free()
			collective = part.Barrier
		} else if harness.Arg(0) == "window" {
			w, _, err := win.Allocate[int](c, 1)
			if err != nil {
				return err
			}
			collective = w.Fence
		} else {
			f, err := file.Open(c, os.DevNull, file.WriteOnly)
			if err != nil {
				return err
			}
			collective = func() error { return harness.Second(file.WriteAtAll(f, []int{1}, 0)) }
			if harness.Arg(0) == "deferred" {
				defer f.Close()
			}
		}
		if c.Rank() == 1 {
			return harness.ErrDiverged
		}
		return collective()
	})
	fmt.Println("got it:", errors.Is(err, harness.ErrDiverged))
	return nil
})

// Marks: race.
func TestErrorInterruptsWhatWasMadeInRun(t *testing.T) {
	harness.NeedULFM(t)
	for _, object := range []string{"file", "deferred", "window", "part"} {
		t.Run(object, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 3, harness.Tolerant(failsBesideObjects.With(object))).Exits(0).Times(3, "got it: true")
		})
	}
}

var listensToAnySource = harness.Define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Handled })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		cell := []int{0}
		harness.Must(world.Barrier())
		switch world.Rank() {
		case 1:
			time.Sleep(100 * time.Millisecond)
			harness.Die()
		case 2:
			return errors.Join(harness.Receive(world, 0, 1), comm.Send(world, []int{7}, 0, 0))
		}
		_, err := harness.Get(comm.Irecv(world, cell, comm.AnySource, 0)).Wait(ctx)
		fmt.Println(errors.Is(err, errhandler.ErrProcFailedPending), err)
		harness.Get(ulfm.Failed(world))
		request := harness.Get(comm.Irecv(world, cell, comm.AnySource, 0))
		harness.Must(comm.Send(world, []int{0}, 2, 1))
		fmt.Println("then from", harness.Get(request.Wait(ctx)).Source, cell)
		return nil
	}, mpi.WithErrhandler(errhandler.Return))
})

func TestDeathWithdrawsAWildcardReceive(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 3, harness.Tolerant(listensToAnySource)).Recovers().Says(`true .*withdrawn; call ulfm.Failed`, `then from 2 \[7\]`)
}

var diesAmongDups = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if world.Rank() == 1 {
			time.AfterFunc(30*time.Millisecond, harness.Die)
		}
		for c.Size() == world.Size() {
			copied, err := c.Dup()
			if err == nil {
				err = copied.Free()
			}
			if err != nil {
				return err
			}
		}
		fmt.Println("recovered")
		return c.Barrier()
	})
})

func TestDeathAmongDups(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	for range 3 {
		harness.Launch(t, 4, harness.Tolerant(diesAmongDups)).Exits(0).Says("recovered")
	}
}
