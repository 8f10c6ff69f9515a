package requests

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// In talksToItself, two goroutines pass a number on a communicator of one rank. Each side in turn is late, so that the other blocks.
var talksToItself = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	alone := harness.Get(world.Split(world.Rank(), 0))
	receiveFrom := func(source int) func() int {
		return func() int {
			buf := []int{0}
			harness.Get(comm.Recv(alone, buf, source, 0))
			return buf[0]
		}
	}
	afterProbe := func(source int) func() int {
		return func() int {
			status := harness.Get(comm.Probe[int](alone, source, 0))
			return receiveFrom(status.Source)()
		}
	}
	send := func() { harness.Must(comm.Send(alone, []int{42}, 0, 0)) }
	ssend := func() { harness.Must(comm.Ssend(alone, []int{42}, 0, 0)) }
	const long = 1 << 17
	pairs := []struct {
		send    func()
		receive func() int
	}{
		{send, receiveFrom(0)},
		{send, receiveFrom(comm.AnySource)},
		{ssend, receiveFrom(0)},
		{ssend, receiveFrom(comm.AnySource)},
		{send, afterProbe(0)},
		{ssend, afterProbe(comm.AnySource)},
		{ssend, func() int {
			got, _, err := comm.RecvAlloc[int](alone, 0, 0)
			harness.Must(err)
			return got[0]
		}},
		{func() { harness.Must(comm.Send(alone, slices.Repeat([]int{42}, long), 0, 0)) }, func() int {
			buf := make([]int, long)
			harness.Get(comm.RecvFull(alone, buf, 0, 0))
			return buf[long-1]
		}},
		{func() { harness.Must(comm.WaitAll(ctx, harness.Get(comm.Issend(alone, []int{42}, 0, 0)))) }, func() int {
			buf := []int{0}
			harness.Must(comm.WaitAll(ctx, harness.Get(comm.Irecv(alone, buf, 0, 0))))
			return buf[0]
		}},
		{func() { harness.Get(comm.Sendrecv(alone, []int{42}, 0, 0, []int{0}, comm.ProcNull, 0)) }, func() int {
			buf := []int{0}
			harness.Get(comm.Sendrecv(alone, []int{0}, comm.ProcNull, 0, buf, 0, 0))
			return buf[0]
		}},
		{func() { harness.Must(comm.SendValue(alone, 42, 0, 0)) }, func() int {
			got, _, err := comm.RecvValue[int](ctx, alone, 0, 0)
			harness.Must(err)
			return got
		}},
	}
	const late = 30 * time.Millisecond
	for i, pair := range pairs {
		for _, senderPause := range []time.Duration{0, late} {
			var sender errgroup.Group
			sender.Go(func() error {
				time.Sleep(senderPause)
				pair.send()
				return nil
			})
			time.Sleep(late - senderPause)
			if got := pair.receive(); got != 42 {
				return fmt.Errorf("pair %d passed %d", i, got)
			}
			harness.Must(sender.Wait())
		}
	}
	return alone.Free()
})

func TestAGoroutineWakesAnotherOnOneRank(t *testing.T) {
	t.Parallel()
	for _, ranks := range []int{1, 3} {
		harness.Launch(t, ranks, talksToItself).Succeeds()
	}
}
