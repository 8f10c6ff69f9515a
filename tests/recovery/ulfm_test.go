package recovery

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// survives takes a list of what happens to whom in which attempt, such as "0:die:1".
var survives = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	if harness.Arg(0) == "throw" {
		harness.Must(world.SetErrhandler(errhandler.Throw))
	}
	attempt := 0
	err := ulfm.Run(ctx, world, func(ctx context.Context, c *comm.Comm) error {
		attempt++
		due := func(fate string) bool {
			return strings.Contains(harness.Arg(1), fmt.Sprintf("%d:%s:%d", world.Rank(), fate, attempt))
		}
		switch {
		case due("early"):
			harness.Die()
		case due("panic"):
			panic("a bad cell")
		case due("error"):
			return fmt.Errorf("attempt %d: %w", attempt, harness.ErrDiverged)
		case harness.Arg(1) == "revoke":
			return errors.Join(ulfm.Revoke(c), c.Barrier())
		}
		part, err := c.Dup()
		if err != nil {
			return fmt.Errorf("the class is lost: %v", err) //nolint:errorlint // As users write it.
		}
		switch {
		case due("die"):
			harness.Die()
		case due("recovery"):
			<-ctx.Done()
			harness.Die()
		}
		// A live neighbour never sends if it has failed, so only a revocation ends this.
		previous, next := harness.Neighbours(part)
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
	fmt.Printf("after %d attempts: %v, %v\n", attempt, errors.Is(err, harness.ErrDiverged), err)
	return nil
})

// Marks: race.
func TestRunSurvivesDeaths(t *testing.T) {
	harness.NeedULFM(t)
	for fates, want := range map[string]struct{ survivors, sum int }{
		"": {4, 6}, "1:die:1": {3, 5}, "0:early:1": {3, 6}, "0:die:1 2:die:1": {2, 4}, "1:die:1 3:early:2": {2, 2}, "1:die:1 0:recovery:1": {2, 5}, "2:panic:1": {3, 4},
	} {
		t.Run(fates, func(t *testing.T) {
			t.Parallel()
			handler := map[bool]string{true: "throw", false: "fatal"}[want.sum == 5]
			harness.Launch(t, 4, harness.Tolerant(survives.With(handler, fates))).Exits(0).Times(0, "leak").
				Times(want.survivors, fmt.Sprintf("%d ranks sum to %d", want.survivors, want.sum)).Times(want.survivors, "attempts: false, <nil>").
				Times(strings.Count(fates, "panic"), "mpiguard: rank 2 .*a bad cell")
		})
	}
}

// Open MPI's Barrier has several ways to fail, and not all name the death.
var diesInBarrier = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		if c.Size() > 2 && c.Rank() == c.Size()-1 {
			time.Sleep(50 * time.Millisecond)
			harness.Die()
		}
		if err := c.Barrier(); err != nil {
			return err
		}
		fmt.Println("through with", c.Size())
		return nil
	})
})

func TestDeathsDuringBarriers(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 6, harness.Tolerant(diesInBarrier)).Recovers().Times(2, "through with 2")
}

// Marks: race.
func TestRunReturnsOrdinaryErrors(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 3, harness.Tolerant(survives.With("fatal", "1:error:1"))).Succeeds().Times(3, "after 1 attempts: true, .*rank 1: attempt 1: diverged")
	harness.Launch(t, 3, harness.Tolerant(survives.With("fatal", "0:die:1 2:error:2"))).Exits(0).Times(2, "after 2 attempts: true, .*rank 2: attempt 2")
	harness.Launch(t, 2, harness.Tolerant(survives.With("fatal", "revoke"))).Succeeds().Times(2, "after 17 attempts: false, .*revoked: .*interrupted 17 times, and no rank has died")
}

var byHand = harness.Define(func() {
	deaths := make(chan mpi.Event, 1)
	if harness.Arg(0) != "unhandled" {
		mpi.OnEvent(func(e mpi.Event) mpi.Action { deaths <- e; return mpi.Handled })
	}
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		c, heard := harness.Listen(world)
		harness.Must(world.Barrier())
		if world.Rank() == 0 {
			time.Sleep(100 * time.Millisecond)
			harness.Die()
		}
		e := <-deaths
		fmt.Println("event", e.Kind == mpi.Died, e.Source, errors.Is(e.Err, errhandler.ErrProcFailed))
		_ = harness.Receive(c, 0, 0)
		fmt.Println("failed", harness.Get(ulfm.Failed(c)), "agreed", harness.Get(ulfm.Agree(c, true)), harness.Get(ulfm.Agree(c, c.Rank() == 1)))
		harness.Must(ulfm.Revoke(c))
		_ = harness.Receive(c, 3-c.Rank(), 0)
		fmt.Println("heard", (*heard)[0].Class, "and", (*heard)[1].Class)

		survivors := harness.Get(ulfm.Shrink(c))
		harness.Must(survivors.Barrier())
		if survivors.Rank() == 1 {
			harness.Must(mpi.Notify(errors.New("still in touch")))
		}
		fmt.Println((<-deaths).Err)
		if harness.Arg(0) == "hang" && survivors.Rank() == 0 {
			return survivors.Barrier()
		}
		return errors.Join(survivors.Free(), c.Free())
	})
})

// Marks: race.
func TestRecoveryByHand(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 3, harness.Tolerant(byHand.With("handled"))).Recovers().Times(2, "event true 0 true").Times(2, `failed \[0\] agreed true false`).
		Times(2, "heard a rank has died and communicator revoked").Times(2, "still in touch")
	harness.Launch(t, 3, harness.Tolerant(byHand.With("unhandled"))).Fails().Times(1, "unhandled event: a rank has died: rank 0")
	harness.Launch(t, 3, harness.Tolerant(byHand.With("hang"))).Fails().Says("rank 2 has reached Finalize while rank 1 waits")
}

func TestWithoutULFM(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		assert.False(t, ulfm.Available())
		for _, err := range []error{ulfm.Revoke(world), harness.Second(ulfm.Shrink(world)), harness.Second(ulfm.Failed(world)), harness.Second(ulfm.Agree(world, true))} {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}
		runs := 0
		assert.ErrorIs(t, ulfm.Run(context.Background(), world, func(_ context.Context, c *comm.Comm) error {
			runs++
			return errors.Join(c.Barrier(), map[int]error{1: harness.ErrDiverged}[c.Rank()])
		}), harness.ErrDiverged)
		assert.Equal(t, 1, runs)
	})
	harness.Launch(t, 2, survives.With("fatal", "1:error:1")).Exits(1).Says("mpiguard: rank 1 .*attempt 1: diverged")
}

var agreesOften = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if harness.Arg(0) == "polled" {
		polling, stop := context.WithCancel(context.Background())
		var poller sync.WaitGroup
		defer poller.Wait()
		defer stop()
		poller.Go(func() {
			for polling.Err() == nil {
				harness.Must(harness.Third(comm.Iprobe[byte](world, comm.AnySource, 0)))
			}
		})
	}
	// On shared cores a round waits for the scheduler, so the clock bounds the work too.
	began := time.Now()
	for range 200 {
		harness.Must(harness.Get(world.Dup()).Free()) // The watchdog then has tallies to look for.
		for range 100 {
			harness.Must(world.Barrier())
			if !harness.Get(ulfm.Agree(world, true)) {
				return harness.ErrDiverged
			}
		}
		seconds := []float64{time.Since(began).Seconds()}
		harness.Must(comm.Bcast(world, seconds, 0))
		if seconds[0] > 10 {
			break
		}
	}
	return nil
})

// The library corrupts an agreement if another thread polls it at the wrong moment.
func TestAgreementsAreNeverWrong(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 3, harness.Tolerant(agreesOften.With("alone")), "MPIGUARD_POLL_INTERVAL=1ms").Succeeds()
	if ended := harness.Launch(t, 2, harness.Tolerant(agreesOften.With("polled")).Flagged("--bind-to", "none")); ended.Status != 0 {
		ended.Says(errhandler.ErrIntern.Error() + ".*another goroutine")
	}
}

// cleansUpAfterAFailure defers a Free that is refused while its exchange is under way.
var cleansUpAfterAFailure = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	return ulfm.Run(ctx, world, func(_ context.Context, c *comm.Comm) error {
		w, _, err := win.Allocate[int](c, 1)
		if err != nil {
			return err
		}
		g := harness.Get(grid.New(c, []int{c.Size()}, []bool{true}))
		field := harness.Get(grid.NewField[int](g, grid.Stencil{Width: 1}))
		harness.Must(c.Barrier())
		if c.Rank() == 0 {
			time.Sleep(100 * time.Millisecond)
			return harness.ErrDiverged
		}
		defer func() { _, _ = g.Free(), w.Unlock(0) }()
		harness.Must(field.Start())
		return c.Barrier()
	})
})

func TestCleanupOfAnInterruptedFunctionHidesNoCause(t *testing.T) {
	harness.NeedULFM(t)
	t.Parallel()
	harness.Launch(t, 3, harness.Tolerant(cleansUpAfterAFailure)).Fails().Says(harness.ErrDiverged.Error())
}
