package recovery

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// waysToListen each take one message of SendValue from any rank.
var waysToListen = map[string]func(c *comm.Comm, buf []byte) comm.Status{
	"RecvValue": func(c *comm.Comm, _ []byte) comm.Status {
		_, status, err := comm.RecvValue[int](context.Background(), c, comm.AnySource, comm.AnyTag)
		return harness.Get(status, err)
	},
	"Wait": func(c *comm.Comm, buf []byte) comm.Status {
		return harness.Get(harness.Get(comm.Irecv(c, buf, comm.AnySource, comm.AnyTag)).Wait(context.Background()))
	},
	"Batch": func(c *comm.Comm, buf []byte) comm.Status {
		request := harness.Get(comm.RecvInit(c, buf, comm.AnySource, comm.AnyTag))
		harness.Must(harness.Get(comm.NewBatch(request)).Run(context.Background()))
		status := harness.Get(request.Wait(context.Background()))
		return harness.Get(status, request.Free())
	},
	"Recv": func(c *comm.Comm, buf []byte) comm.Status {
		return harness.Get(comm.Recv(c, buf, comm.AnySource, comm.AnyTag))
	},
	"Probe": func(c *comm.Comm, buf []byte) comm.Status {
		status := harness.Get(comm.Probe[byte](c, comm.AnySource, comm.AnyTag))
		return harness.Get(comm.Recv(c, buf, status.Source, status.Tag))
	},
}

// listensBesideAgreements takes the ways to listen, the rounds for each, and what to do in a round.
var listensBesideAgreements = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	const question, stop = 0, 1
	questions, answers, other := harness.Get(world.Dup()), harness.Get(world.Dup()), harness.Get(world.Dup())
	rounds := harness.Get(strconv.Atoi(harness.Arg(1)))
	agree := func(c *comm.Comm) {
		for round := range rounds {
			if harness.Get(ulfm.Agree(c, round%2 == 0 || c.Rank() != 1)) != (round%2 == 0) {
				panic("the agreement is wrong")
			}
		}
	}
	for way := range strings.SplitSeq(harness.Arg(0), ",") {
		var goroutines sync.WaitGroup
		goroutines.Go(func() {
			for buf := make([]byte, 256); ; {
				status := waysToListen[way](questions, buf)
				if status.Tag == stop {
					return
				}
				harness.Must(comm.Send(answers, buf[:1], status.Source, 0))
			}
		})
		if harness.Arg(2) == "two" {
			var agreeing sync.WaitGroup
			agreeing.Go(func() { agree(other) })
			agree(world)
			agreeing.Wait()
		} else {
			for round := range rounds {
				// Rank 0 is in the agreement before its listener has answered.
				if harness.Arg(2) == "ask" && world.Rank() == 1 {
					harness.Must(comm.SendValue(questions, round, 0, question))
					harness.Get(comm.Recv(answers, make([]byte, 1), 0, 0))
				}
				harness.Must(ulfm.Run(ctx, world, func(context.Context, *comm.Comm) error { return nil }))
			}
		}
		_, next := harness.Neighbours(world)
		harness.Must(comm.SendValue(questions, 0, next, stop))
		goroutines.Wait()
		harness.Must(world.Barrier())
	}
	fmt.Println("all have agreed")
	return errors.Join(questions.Free(), answers.Free(), other.Free())
})

// Marks: long.
func TestListenersLeaveAgreementsIntact(t *testing.T) {
	harness.NeedULFM(t)
	for name, args := range map[string][]string{
		"the listener is idle":             {"RecvValue,Wait,Batch,Recv,Probe", "40", "run"},
		"the agreement needs its answer":   {"RecvValue,Wait,Batch,Recv,Probe", "5", "ask"},
		"two goroutines agree at one time": {"RecvValue,Recv", "200", "two"},
	} {
		t.Run(name, func(t *testing.T) {
			harness.Launch(t, 6, harness.Tolerant(listensBesideAgreements.With(args...))).Succeeds().Times(6, "all have agreed")
		})
	}
}
