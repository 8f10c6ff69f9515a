package ulfm

import (
	"slices"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
)

// team is the live ranks of one attempt: those that work, and the spares.
type team struct {
	all  *comm.Comm
	base *core.Base
	// workers holds the world rank that has each rank of the user's communicator.
	workers []int32
	// work is that communicator, where it is not all.
	work atomic.Pointer[comm.Comm]
	// nextSender and endOfSenders bound the ranks that have yet to tell this one that the function has returned.
	nextSender, endOfSenders int
}

// replaceDead gives the ranks of the dead to the first spares, and drops those that are left over.
func replaceDead(workers, alive []int32) (next []int32) {
	isAlive, isWorker := setOf(alive), setOf(workers)
	spares := slices.DeleteFunc(slices.Clone(alive), func(rank int32) bool { return isWorker[rank] })
	for _, rank := range workers {
		if isAlive[rank] {
			next = append(next, rank)
		} else if len(spares) > 0 {
			next, spares = append(next, spares[0]), spares[1:]
		}
	}
	return next
}

// sameRanks compares two lists. Until a rank dies they share their memory, and then it takes no time.
func sameRanks(a, b []int32) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.Equal(a, b))
}

func setOf(ranks []int32) map[int32]bool {
	set := make(map[int32]bool, len(ranks))
	for _, rank := range ranks {
		set[rank] = true
	}
	return set
}

// run calls fn on a rank that is a worker. A spare returns once fn has on all of those, or one has died.
func (t *team) run(fn func(work *comm.Comm) error) error {
	return errhandler.Try(func() error {
		if sameRanks(t.workers, t.base.Members) {
			return fn(t.all)
		}
		color, workerRank := 0, t.workerRank()
		if workerRank < 0 {
			color = comm.Undefined
		}
		work, err := t.all.Split(color, workerRank)
		if err != nil {
			return err
		}
		if len(t.workers) < t.base.Size {
			t.nextSender, t.endOfSenders = senders(t.base.Rank, len(t.workers))
		}
		if workerRank < 0 {
			return t.awaitDone(opStandBy)
		}
		t.work.Store(work)
		if len(t.workers) < t.base.Size {
			defer t.sendDone()
		}
		if err := work.SetName(t.all.Name()); err != nil {
			return err
		}
		if err := fn(work); err != nil {
			return err // The ranks that have yet to send may be waiting for this one.
		}
		return t.awaitDone(opCollect)
	})
}

// workerRank returns this rank's number in the user's communicator, or -1 on a spare.
func (t *team) workerRank() int {
	rank := t.base.Rank
	switch {
	case rank >= len(t.workers):
		return -1
	case t.workers[rank] == t.base.Members[rank]:
		return rank
	}
	return slices.Index(t.workers, t.base.Members[rank])
}

// unfreed lists the team's communicators, unless the user has freed them.
func (t *team) unfreed() []*comm.Comm {
	return slices.DeleteFunc([]*comm.Comm{t.work.Load(), t.all}, func(c *comm.Comm) bool { return c == nil || core.ObjectOf(c).Base().Freed() })
}
