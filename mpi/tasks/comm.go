package tasks

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/process/event"
)

// mapComm is Map's own communicator, of the ranks that were alive at its start. It returns its errors.
type mapComm struct {
	*comm.Comm
	// ranks holds each rank's number in the user's communicator. Only the dealer has it.
	ranks       []int
	members     []int32
	endRecovery func()
	cancel      atomic.Pointer[context.CancelFunc]
}

func openMapComm(c *comm.Comm, check func() error) (l *mapComm, err error) {
	if err := core.ObjectOf(c).Do(opMap.Plain(), func(b *core.Base) error { return cmp.Or(b.RefuseForeign(), check()) }); err != nil {
		return nil, err
	}
	l = &mapComm{members: core.ObjectOf(c).Base().Members, endRecovery: func() {}}
	derive := (*comm.Comm).Dup
	if ulfm.Available() {
		derive = ulfm.Shrink
	}
	if l.Comm, err = derive(c); err != nil {
		return nil, err
	}
	if err := cmp.Or(l.SetName("tasks of "+c.Name()), l.SetErrhandler(errhandler.Return)); err != nil {
		return nil, err
	}
	core.ObjectOf(l.Comm).Base().HandsOutTasks = true
	alive := core.ObjectOf(l.Comm).Base().Members
	if alive[0] != l.members[0] {
		return nil, cmp.Or(l.Free(), core.ObjectOf(c).Fail(opMap.Name, errDealerDead()))
	}
	if l.Rank() == 0 {
		l.ranks = placesOf(alive, l.members)
	}
	if ulfm.Available() {
		l.endRecovery = event.BeginRecovery(l.members, func(event.Event) { l.wake() }).End
	}
	return l, nil
}

// placesOf returns where each of the survivors is among the members.
func placesOf(alive, members []int32) []int {
	places := make([]int, 0, len(alive))
	for place, member := range members {
		if len(places) < len(alive) && alive[len(places)] == member {
			places = append(places, place)
		}
	}
	return places
}

// wake ends the context that listen has given.
func (l *mapComm) wake() {
	if cancel := l.cancel.Load(); cancel != nil {
		(*cancel)()
	}
}

// listen returns a context that also ends at the next death.
func (l *mapComm) listen(parent context.Context) context.Context {
	l.wake()
	ctx, cancel := context.WithCancel(parent)
	l.cancel.Store(&cancel)
	return ctx
}

func errDealerDead() error {
	return core.Refuse(errhandler.ErrProcFailed, "rank 0 had the inputs and the results")
}

// close forgives the deaths of workers. After a failure of this rank, it brings the others out if it can.
func (l *mapComm) close(failed bool) error {
	if l.wake(); !ulfm.Available() {
		return l.Free()
	}
	if failed {
		_ = ulfm.Revoke(l.Comm)
	}
	survivors, err := ulfm.Shrink(l.Comm)
	if err != nil {
		return err
	}
	alive := core.ObjectOf(survivors).Base().Members
	if alive[0] != l.members[0] {
		err = errDealerDead()
	} else {
		event.Forgive(group.Missing(l.members, alive)...)
	}
	return cmp.Or(err, survivors.Free(), l.Free())
}
