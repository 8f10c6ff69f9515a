package tests

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	"github.com/mpiguard/mpiguard/win"
)

func failBy(how string, c *comm.Comm) {
	switch how {
	case "panic":
		panic("a bad cell")
	case "goroutine":
		go func() { panic("a bad cell") }()
	case "crash":
		foreign.Crash(syscall.SIGSEGV)
	case "log":
		log.Fatal("a bad cell")
	case "fatal":
		_ = comm.Send(c, []int{1}, -1, 0)
	case "abort":
		mpi.Abort(7, errors.New("a bad cell"))
	case "signal":
		must(syscall.Kill(syscall.Getpid(), syscall.SIGTERM))
	case "kill":
		die()
	}
	time.Sleep(time.Hour)
}

var failsInRun = defineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if arg(1) == "in turn" && c.Rank() == 0 || among(arg(1), world.Rank()) {
			failBy(arg(0), c)
		}
		return c.Barrier()
	})
})

func TestLastRankNeverDiesQuietly(t *testing.T) {
	needULFM(t)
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
			launch(t, c.ranks, failsInRun.with(c.how, c.who).flagged(ulfmForAll...), "MPIGUARD_PEERS="+c.peers).exits(c.status).says("a bad cell|SIGSEGV|as every rank has")
		})
	}
}

// Rank 0 computes, 3 is in Finalize, and the others wait in MPI.
var abortsAlone = defineRun(func(_ context.Context, world *comm.Comm) error {
	switch ready(world); world.Rank() {
	case 0:
		time.Sleep(time.Hour)
	case 1:
		time.Sleep(500 * time.Millisecond)
		failBy(arg(0), world)
	case 3:
		return nil
	}
	return receive(world, 0, 0)
})

func TestAbortEndsEveryRankUnderULFM(t *testing.T) {
	needULFM(t)
	for how, status := range map[string]int{"fatal": 1, "panic": 2, "goroutine": 2, "abort": 7, "signal": 143, "crash": 139} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			launch(t, 5, tolerant(abortsAlone.with(how)), "MPIGUARD_PEERS="+map[bool]string{true: "off", false: "on"}[how == "abort"]).
				exits(status).says("mpiguard: rank 1 of 5")
		})
	}
	t.Run("a stopped rank", func(t *testing.T) {
		t.Parallel()
		j := start(t, 4, tolerant(abortsAlone.with("abort")))
		j.signal(0, syscall.SIGSTOP)
		j.wait().exits(7)
	})
	t.Run("a dead rank", func(t *testing.T) {
		t.Parallel()
		launch(t, 5, tolerant(abortsAfterARecovery)).exits(7)
	})
}

var abortsAfterARecovery = defineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			failBy(map[int]string{5: "kill", 4: "abort"}[c.Size()], c)
		}
		return c.Barrier()
	})
})

// The odd and the even ranks each have a ulfm.Run, and the even ones are soon done.
var inGroups = define(func() {
	if arg(0) == "one handler" {
		mpi.OnEvent(func(mpi.Event) mpi.Action {
			return map[bool]mpi.Action{true: mpi.WindDown, false: mpi.Pass}[mpi.World().Rank() == 2]
		})
	}
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		group := get(world.Split(world.Rank()%2, 0))
		must(ulfm.Run(ctx, group, func(_ context.Context, c *comm.Comm) error {
			if arg(0) == "group panics" && world.Rank()%2 == 1 {
				panic("a bad cell")
			}
			if arg(0) == "inside" && world.Rank() == 1 {
				time.Sleep(500 * time.Millisecond)
				die()
			}
			return c.Barrier()
		}))
		if arg(0) != "inside" && world.Rank() == 1 {
			time.Sleep(500 * time.Millisecond)
			die()
		}
		return group.Free()
	})
})

var recoversUnasked = defineRun(func(_ context.Context, world *comm.Comm) error {
	if must(world.Barrier()); world.Rank() == 1 {
		time.Sleep(100 * time.Millisecond)
		die()
	}
	_ = world.Barrier()
	_ = ulfm.Revoke(world)
	return get(ulfm.Shrink(world)).Free()
}, mpi.WithErrhandler(errhandler.Return))

func TestDeathsAreForgivenOrFatal(t *testing.T) {
	needULFM(t)
	t.Parallel()
	const unforgiven = `a rank has died: rank \d; .*ulfm\.Run.*mpi\.OnEvent`
	launch(t, 4, tolerant(inGroups.with("inside"))).recovers()
	launch(t, 4, tolerant(inGroups.with("one handler"))).recovers()
	launch(t, 4, tolerant(inGroups.with("outside"))).exits(1).times(1, unforgiven)
	launch(t, 4, tolerant(inGroups.with("group panics"))).exits(2).says("a bad cell", unforgiven)
	launch(t, 3, tolerant(recoversUnasked), "MPIGUARD_POLL_INTERVAL=1m").exits(1).times(1, unforgiven)
	launch(t, 3, recoversUnasked.flagged(ulfmForAll...), "MPIGUARD_PEERS=off").exits(1).says(unforgiven)
}

//nolint:errcheck // As users write it.
var failsBesideObjects = defineRun(func(ctx context.Context, world *comm.Comm) error {
	err := ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		var collective func() error
		if arg(0) == "part" {
			part, err := c.Dup()
			if err != nil {
				return err
			}
			defer part.Free()
			collective = part.Barrier
		} else if arg(0) == "window" {
			w, _, err := win.Allocate[int](c, 1)
			if collective = w.Fence; err != nil {
				return err
			}
		} else {
			f, err := file.Open(c, os.DevNull, file.WriteOnly)
			if err != nil {
				return err
			}
			if collective = func() error { return second(file.WriteAtAll(f, []int{1}, 0)) }; arg(0) == "deferred" {
				defer f.Close()
			}
		}
		if c.Rank() == 1 {
			return errDiverged
		}
		return collective()
	})
	fmt.Println("got it:", errors.Is(err, errDiverged))
	return nil
})

func TestErrorInterruptsWhatWasMadeInRun(t *testing.T) {
	needULFM(t)
	for _, object := range []string{"file", "deferred", "window", "part"} {
		t.Run(object, func(t *testing.T) {
			t.Parallel()
			launch(t, 3, tolerant(failsBesideObjects.with(object))).exits(0).times(3, "got it: true")
		})
	}
}

var listensToAnySource = define(func() {
	mpi.OnEvent(func(mpi.Event) mpi.Action { return mpi.Handled })
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		cell := []int{0}
		switch must(world.Barrier()); world.Rank() {
		case 1:
			time.Sleep(100 * time.Millisecond)
			die()
		case 2:
			return errors.Join(receive(world, 0, 1), comm.Send(world, []int{7}, 0, 0))
		}
		_, err := get(comm.Irecv(world, cell, comm.AnySource, 0)).Wait(ctx)
		fmt.Println(errors.Is(err, errhandler.ErrProcFailedPending), err)
		get(ulfm.Failed(world))
		request := get(comm.Irecv(world, cell, comm.AnySource, 0))
		must(comm.Send(world, []int{0}, 2, 1))
		fmt.Println("then from", get(request.Wait(ctx)).Source, cell)
		return nil
	}, mpi.WithErrhandler(errhandler.Return))
})

func TestDeathWithdrawsAWildcardReceive(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 3, tolerant(listensToAnySource)).recovers().says(`true .*withdrawn; call ulfm.Failed`, `then from 2 \[7\]`)
}

var diesAmongDups = defineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if world.Rank() == 1 {
			time.AfterFunc(30*time.Millisecond, die)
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
	needULFM(t)
	t.Parallel()
	for range 3 {
		launch(t, 4, tolerant(diesAmongDups)).exits(0).says("recovered")
	}
}
