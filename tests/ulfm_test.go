package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/win"
)

func hasULFM() bool { return isOpenMPI() && mpi.Library().Version >= "5" }

func needULFM(t *testing.T) {
	if !hasULFM() {
		t.Skip("this library lacks ULFM")
	}
}

func tolerant(p program) program { return p.flagged("--with-ft", "ulfm") }

// ulfmForAll gives every program of a job the cures that must match, which mpiguard sets only if peers is on.
var ulfmForAll = []string{"--with-ft", "ulfm", "--mca", "coll", "^hcoll,portals4,han", "--mca", "async_mpi_finalize", "1"}

func die() {
	must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	time.Sleep(time.Hour)
}

// survives takes a list of what happens to whom in which attempt, such as "0:die:1".
var survives = defineRun(func(ctx context.Context, world *comm.Comm) error {
	if arg(0) == "throw" {
		must(world.SetErrhandler(errhandler.Throw))
	}
	attempt := 0
	err := ulfm.Run(ctx, world, func(ctx context.Context, c *comm.Comm) error {
		attempt++
		due := func(fate string) bool {
			return strings.Contains(arg(1), fmt.Sprintf("%d:%s:%d", world.Rank(), fate, attempt))
		}
		switch {
		case due("early"):
			die()
		case due("panic"):
			panic("a bad cell")
		case due("error"):
			return fmt.Errorf("attempt %d: %w", attempt, errDiverged)
		case arg(1) == "revoke":
			return errors.Join(ulfm.Revoke(c), c.Barrier())
		}
		part, err := c.Dup()
		if err != nil {
			return fmt.Errorf("the class is lost: %v", err) //nolint:errorlint // As users write it.
		}
		switch {
		case due("die"):
			die()
		case due("recovery"):
			<-ctx.Done()
			die()
		}
		// A live neighbour never sends if it has failed, so only a revocation ends this.
		previous, next := neighbours(part)
		sum := []int{world.Rank()}
		if _, err := comm.Sendrecv(part, sum, next, 0, []int{0}, previous, 0); err != nil {
			return err
		}
		if err := comm.Allreduce(part, sum, sum, comm.Sum); err != nil {
			return err
		}
		fmt.Printf("%d ranks sum to %d\n", c.Size(), sum[0])
		return part.Free()
	})
	fmt.Printf("after %d attempts: %v, %v\n", attempt, errors.Is(err, errDiverged), err)
	return nil
})

func TestRunSurvivesDeaths(t *testing.T) {
	needULFM(t)
	for fates, want := range map[string]struct{ survivors, sum int }{
		"": {4, 6}, "1:die:1": {3, 5}, "0:early:1": {3, 6}, "0:die:1 2:die:1": {2, 4}, "1:die:1 3:early:2": {2, 2}, "1:die:1 0:recovery:1": {2, 5}, "2:panic:1": {3, 4},
	} {
		t.Run(fates, func(t *testing.T) {
			t.Parallel()
			handler := map[bool]string{true: "throw", false: "fatal"}[want.sum == 5]
			launch(t, 4, tolerant(survives.with(handler, fates))).exits(0).times(0, "leak").
				times(want.survivors, fmt.Sprintf("%d ranks sum to %d", want.survivors, want.sum)).times(want.survivors, "attempts: false, <nil>").
				times(strings.Count(fates, "panic"), "mpiguard: rank 2 .*a bad cell")
		})
	}
}

// Open MPI's Barrier has several ways to fail, and not all name the death.
var diesInBarrier = defineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if c.Size() > 2 && c.Rank() == c.Size()-1 {
			time.Sleep(50 * time.Millisecond)
			die()
		}
		if err := c.Barrier(); err != nil {
			return err
		}
		fmt.Println("through with", c.Size())
		return nil
	})
})

func TestDeathsDuringBarriers(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 6, tolerant(diesInBarrier)).recovers().times(2, "through with 2")
}

func TestRunReturnsOrdinaryErrors(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 3, tolerant(survives.with("fatal", "1:error:1"))).succeeds().times(3, "after 1 attempts: true, .*rank 1: attempt 1: diverged")
	launch(t, 3, tolerant(survives.with("fatal", "0:die:1 2:error:2"))).exits(0).times(2, "after 2 attempts: true, .*rank 2: attempt 2")
	launch(t, 2, tolerant(survives.with("fatal", "revoke"))).succeeds().times(2, "after 17 attempts: false, .*interrupted 17 times")
}

var byHand = define(func() {
	deaths := make(chan mpi.Event, 1)
	if arg(0) != "unhandled" {
		mpi.OnEvent(func(e mpi.Event) mpi.Action { deaths <- e; return mpi.Handled })
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		c, heard := listen(world)
		if must(world.Barrier()); world.Rank() == 0 {
			time.Sleep(100 * time.Millisecond)
			die()
		}
		e := <-deaths
		fmt.Println("event", e.Kind == mpi.Died, e.Source, errors.Is(e.Err, errhandler.ErrProcFailed))
		_ = receive(c, 0, 0)
		fmt.Println("failed", get(ulfm.Failed(c)), "agreed", get(ulfm.Agree(c, true)), get(ulfm.Agree(c, c.Rank() == 1)))
		must(ulfm.Revoke(c))
		_ = receive(c, 3-c.Rank(), 0)
		fmt.Println("heard", (*heard)[0].Class, "and", (*heard)[1].Class)

		survivors := get(ulfm.Shrink(c))
		if must(survivors.Barrier()); survivors.Rank() == 1 {
			must(mpi.Notify(errors.New("still in touch")))
		}
		fmt.Println((<-deaths).Err)
		if arg(0) == "hang" && survivors.Rank() == 0 {
			return survivors.Barrier()
		}
		return errors.Join(survivors.Free(), c.Free())
	})
})

func TestRecoveryByHand(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 3, tolerant(byHand.with("handled"))).recovers().times(2, "event true 0 true").times(2, `failed \[0\] agreed true false`).
		times(2, "heard a rank has died and communicator revoked").times(2, "still in touch")
	launch(t, 3, tolerant(byHand.with("unhandled"))).fails().times(1, "unhandled event: a rank has died: rank 0")
	launch(t, 3, tolerant(byHand.with("hang"))).fails().says("rank 2 has reached Finalize while rank 1 waits")
}

func TestWithoutULFM(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		assert.False(t, ulfm.Available())
		for _, err := range []error{ulfm.Revoke(world), second(ulfm.Shrink(world)), second(ulfm.Failed(world)), second(ulfm.Agree(world, true))} {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}
		runs := 0
		assert.ErrorIs(t, ulfm.Run(background, world, func(_ context.Context, c *comm.Comm) error {
			runs++
			return errors.Join(c.Barrier(), map[int]error{1: errDiverged}[c.Rank()])
		}), errDiverged)
		assert.Equal(t, 1, runs)
	})
	launch(t, 2, survives.with("fatal", "1:error:1")).exits(1).says("mpiguard: rank 1 .*attempt 1: diverged")
}

var agreesOften = defineRun(func(_ context.Context, world *comm.Comm) error {
	if arg(0) == "polled" {
		polling, stop := context.WithCancel(background)
		var poller sync.WaitGroup
		defer poller.Wait()
		defer stop()
		poller.Go(func() {
			for polling.Err() == nil {
				must(third(comm.Iprobe[byte](world, comm.AnySource, 0)))
			}
		})
	}
	// On shared cores a round waits for the scheduler, so the clock bounds the work too.
	began := time.Now()
	for range 200 {
		must(get(world.Dup()).Free()) // The watchdog then has tallies to look for.
		for range 100 {
			if must(world.Barrier()); !get(ulfm.Agree(world, true)) {
				return errDiverged
			}
		}
		seconds := []float64{time.Since(began).Seconds()}
		if must(comm.Bcast(world, seconds, 0)); seconds[0] > 10 {
			break
		}
	}
	return nil
})

// The library corrupts an agreement if another thread polls it at the wrong moment.
func TestAgreementsAreNeverWrong(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 3, tolerant(agreesOften.with("alone")), "MPIGUARD_POLL_INTERVAL=1ms").succeeds()
	if ended := launch(t, 2, tolerant(agreesOften.with("polled")).flagged("--bind-to", "none")); ended.status != 0 {
		ended.says(errhandler.ErrIntern.Error() + ".*another goroutine")
	}
}

// cleansUpAfterAFailure defers a Free that is refused while its exchange is under way.
var cleansUpAfterAFailure = defineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		w, _, err := win.Allocate[int](c, 1)
		if err != nil {
			return err
		}
		g := get(grid.New(c, []int{c.Size()}, []bool{true}))
		field := get(grid.NewField[int](g, grid.Stencil{Width: 1}))
		if must(c.Barrier()); c.Rank() == 0 {
			time.Sleep(100 * time.Millisecond)
			return errDiverged
		}
		defer func() { _, _ = g.Free(), w.Unlock(0) }()
		must(field.Start())
		return c.Barrier()
	})
})

func TestCleanupOfAnInterruptedFunctionHidesNoCause(t *testing.T) {
	needULFM(t)
	t.Parallel()
	launch(t, 3, tolerant(cleansUpAfterAFailure)).fails().says(errDiverged.Error())
}
