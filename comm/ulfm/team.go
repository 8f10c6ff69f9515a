package ulfm

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var opStandBy = call.Define("the spare of ulfm.Run", call.Receives).WithoutProgress()

// spareNap is how long a spare sleeps between two looks.
const spareNap = 10 * time.Millisecond

// team is the live ranks of one attempt: those that work, and the spares.
type team struct {
	all  *comm.Comm
	base *core.Base
	// seats holds the world rank that has each rank of the user's communicator.
	seats []int32
	// work is that communicator, where it is not all.
	work atomic.Pointer[comm.Comm]
}

// reseat gives the seats of the dead to the first spares, and drops those that are left over.
func reseat(seats, alive []int32) (next []int32) {
	isAlive, isSeated := setOf(alive), setOf(seats)
	spares := slices.DeleteFunc(slices.Clone(alive), func(rank int32) bool { return isSeated[rank] })
	for _, rank := range seats {
		if isAlive[rank] {
			next = append(next, rank)
		} else if len(spares) > 0 {
			next, spares = append(next, spares[0]), spares[1:]
		}
	}
	return next
}

func setOf(ranks []int32) map[int32]bool {
	set := make(map[int32]bool, len(ranks))
	for _, rank := range ranks {
		set[rank] = true
	}
	return set
}

// run calls fn on a rank that has a seat. A spare returns once fn has on all of those, or one has died.
func (t *team) run(fn func(work *comm.Comm) error) error {
	return errhandler.Try(func() error {
		if slices.Equal(t.seats, t.base.Members) {
			return fn(t.all)
		}
		color, seat := 0, slices.Index(t.seats, t.base.Members[t.base.Rank])
		if seat < 0 {
			color = comm.Undefined
		}
		work, err := t.all.Split(color, seat)
		if err != nil {
			return err
		}
		if seat < 0 {
			return t.standBy()
		}
		t.work.Store(work)
		defer t.releaseSpares()
		if err := work.SetName(t.all.Name()); err != nil {
			return err
		}
		return fn(work)
	})
}

func (t *team) releaseSpares() {
	isSeated := setOf(t.seats)
	_ = core.UseMPI(func() error {
		for rank, member := range t.base.Members {
			if !isSeated[member] {
				_ = native.Send(t.base.Handle, native.ScalarsOf([]byte{}), rank, 0, native.Standard) // It may be dead.
			}
		}
		return nil
	})
}

func (t *team) standBy() error {
	isSeated := setOf(t.seats)
	for rank, member := range t.base.Members {
		if isSeated[member] {
			if err := core.UseMPI(func() error { return t.awaitRelease(rank) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitRelease polls, since the libraries' own waits spin.
func (t *team) awaitRelease(rank int) (err error) {
	core.KeepPolling(t.base, opStandBy.With(rank, 0), spareNap, func() (done bool) {
		message, _, failure := native.Improbe(t.base.Handle, rank, 0)
		if message != 0 {
			err = native.Mrecv(message, native.ScalarsOf([]byte{}))
			return true
		}
		err = cmp.Or(failure, t.base.CheckNotRevoked())
		return err != nil
	})
	return err
}

// unfreed lists the team's communicators, unless the user has freed them.
func (t *team) unfreed() []*comm.Comm {
	return slices.DeleteFunc([]*comm.Comm{t.work.Load(), t.all}, func(c *comm.Comm) bool { return c == nil || objectOf(c).Base().Freed() })
}
