package tests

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
)

// waysToListen each take one message of SendValue from any rank.
var waysToListen = map[string]func(c *comm.Comm, buf []byte) comm.Status{
	"RecvValue": func(c *comm.Comm, _ []byte) comm.Status {
		_, status, err := comm.RecvValue[int](background, c, comm.AnySource, comm.AnyTag)
		return get(status, err)
	},
	"Wait": func(c *comm.Comm, buf []byte) comm.Status {
		return get(get(comm.Irecv(c, buf, comm.AnySource, comm.AnyTag)).Wait(background))
	},
	"Batch": func(c *comm.Comm, buf []byte) comm.Status {
		request := get(comm.RecvInit(c, buf, comm.AnySource, comm.AnyTag))
		must(get(comm.NewBatch(request)).Run(background))
		status := get(request.Wait(background))
		return get(status, request.Free())
	},
	"Recv": func(c *comm.Comm, buf []byte) comm.Status {
		return get(comm.Recv(c, buf, comm.AnySource, comm.AnyTag))
	},
	"Probe": func(c *comm.Comm, buf []byte) comm.Status {
		status := get(comm.Probe[byte](c, comm.AnySource, comm.AnyTag))
		return get(comm.Recv(c, buf, status.Source, status.Tag))
	},
}

// listensBesideAgreements takes the ways to listen, the rounds for each, and what to do in a round.
var listensBesideAgreements = defineRun(func(ctx context.Context, world *comm.Comm) error {
	const question, stop = 0, 1
	questions, answers, other := get(world.Dup()), get(world.Dup()), get(world.Dup())
	rounds := get(strconv.Atoi(arg(1)))
	agree := func(c *comm.Comm) {
		for round := range rounds {
			if get(ulfm.Agree(c, round%2 == 0 || c.Rank() != 1)) != (round%2 == 0) {
				panic("the agreement is wrong")
			}
		}
	}
	for way := range strings.SplitSeq(arg(0), ",") {
		var goroutines sync.WaitGroup
		goroutines.Go(func() {
			for buf := make([]byte, 256); ; {
				status := waysToListen[way](questions, buf)
				if status.Tag == stop {
					return
				}
				must(comm.Send(answers, buf[:1], status.Source, 0))
			}
		})
		if arg(2) == "two" {
			var agreeing sync.WaitGroup
			agreeing.Go(func() { agree(other) })
			agree(world)
			agreeing.Wait()
		} else {
			for round := range rounds {
				// Rank 0 is in the agreement before its listener has answered.
				if arg(2) == "ask" && world.Rank() == 1 {
					must(comm.SendValue(questions, round, 0, question))
					get(comm.Recv(answers, make([]byte, 1), 0, 0))
				}
				must(ulfm.Run(ctx, world, func(context.Context, *comm.Comm) error { return nil }))
			}
		}
		_, next := neighbours(world)
		must(comm.SendValue(questions, 0, next, stop))
		goroutines.Wait()
		must(world.Barrier())
	}
	fmt.Println("all have agreed")
	return errors.Join(questions.Free(), answers.Free(), other.Free())
})

func TestListenersLeaveAgreementsIntact(t *testing.T) {
	needULFM(t)
	for name, args := range map[string][]string{
		"the listener is idle":             {"RecvValue,Wait,Batch,Recv,Probe", "40", "run"},
		"the agreement needs its answer":   {"RecvValue,Wait,Batch,Recv,Probe", "5", "ask"},
		"two goroutines agree at one time": {"RecvValue,Recv", "200", "two"},
	} {
		t.Run(name, func(t *testing.T) {
			launch(t, 6, tolerant(listensBesideAgreements.with(args...))).succeeds().times(6, "all have agreed")
		})
	}
}
