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

func openMapComm(c *comm.Comm, check func() error) (m *mapComm, err error) {
	if err := core.ObjectOf(c).Do(opMap.Plain(), func(b *core.Base) error { return cmp.Or(b.RefuseForeign(), check()) }); err != nil {
		return nil, err
	}
	m = &mapComm{members: core.ObjectOf(c).Base().Members, endRecovery: func() {}}
	derive := (*comm.Comm).Dup
	if ulfm.Available() {
		derive = ulfm.Shrink
	}
	if m.Comm, err = derive(c); err != nil {
		return nil, err
	}
	if err := cmp.Or(m.SetName("tasks of "+c.Name()), m.SetErrhandler(errhandler.Return)); err != nil {
		return nil, err
	}
	core.ObjectOf(m.Comm).Base().HandsOutTasks = true
	alive := core.ObjectOf(m.Comm).Base().Members
	if alive[0] != m.members[0] {
		return nil, cmp.Or(m.Free(), core.ObjectOf(c).Fail(opMap.Name, errDealerDead()))
	}
	if m.Rank() == 0 {
		m.ranks = placesOf(alive, m.members)
	}
	if ulfm.Available() {
		m.endRecovery = event.BeginRecovery(m.members, func(event.Event) { m.cancelWait() }).End
	}
	return m, nil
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

// cancelWait ends the latest context from untilNextDeath, which brings the dealer out of its receive.
func (m *mapComm) cancelWait() {
	cancel := m.cancel.Load()
	if cancel != nil {
		(*cancel)()
	}
}

// untilNextDeath returns a context that also ends at the next death.
func (m *mapComm) untilNextDeath(parent context.Context) context.Context {
	m.cancelWait()
	ctx, cancel := context.WithCancel(parent)
	m.cancel.Store(&cancel)
	return ctx
}

func errDealerDead() error {
	return core.Refuse(errhandler.ErrProcFailed, "rank 0 had the inputs and the results")
}

// close frees the communicator, and forgives the deaths of workers. After a failure of this rank, it brings the others out of their waits if ULFM allows.
func (m *mapComm) close(failed bool) error {
	m.cancelWait()
	if !ulfm.Available() {
		return m.Free()
	}
	if failed {
		_ = ulfm.Revoke(m.Comm)
	}
	survivors, err := ulfm.Shrink(m.Comm)
	if err != nil {
		return err
	}
	alive := core.ObjectOf(survivors).Base().Members
	if alive[0] != m.members[0] {
		err = errDealerDead()
	} else {
		event.Forgive(group.Missing(m.members, alive)...)
	}
	return cmp.Or(err, survivors.Free(), m.Free())
}
