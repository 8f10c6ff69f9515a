package tasks

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/event"
)

func objectOf(c *comm.Comm) *core.Object[*comm.Comm] { return (*core.Object[*comm.Comm])(c) }

// line is Map's own communicator, of the ranks that were alive at its start. It returns its errors.
type line struct {
	*comm.Comm
	// ranks holds each rank's number in the user's communicator.
	ranks       []int
	members     []int32
	endRecovery func()
	cancel      atomic.Pointer[context.CancelFunc]
}

func openLine(c *comm.Comm, check func() error) (l *line, err error) {
	if err := objectOf(c).Do(opMap.Plain(), func(b *core.Base) error { return cmp.Or(b.RefuseForeign(), check()) }); err != nil {
		return nil, err
	}
	l = &line{members: objectOf(c).Base().Members}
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
	objectOf(l.Comm).Base().Deals = true
	alive := objectOf(l.Comm).Base().Members
	for rank, member := range l.members {
		if len(l.ranks) < len(alive) && alive[len(l.ranks)] == member {
			l.ranks = append(l.ranks, rank)
		}
	}
	if l.ranks[0] != 0 {
		return nil, cmp.Or(l.Free(), objectOf(c).Fail(opMap.Name, errDealerDead()))
	}
	if l.endRecovery = func() {}; ulfm.Available() {
		l.endRecovery = event.BeginRecovery(l.members, func(event.Event) { l.wake() }).End
	}
	return l, nil
}

// wake ends the context that listen has given.
func (l *line) wake() {
	if cancel := l.cancel.Load(); cancel != nil {
		(*cancel)()
	}
}

// listen returns a context that also ends at the next death.
func (l *line) listen(parent context.Context) context.Context {
	l.wake()
	ctx, cancel := context.WithCancel(parent)
	l.cancel.Store(&cancel)
	return ctx
}

func errDealerDead() error {
	return core.Refuse(errhandler.ErrProcFailed, "rank 0 had the inputs and the results")
}

// close forgives the deaths of workers. After a failure of this rank, it brings the others out if it can.
func (l *line) close(failed bool) error {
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
	alive := objectOf(survivors).Base().Members
	if alive[0] != l.members[0] {
		err = errDealerDead()
	}
	for _, member := range l.members {
		if len(alive) > 0 && alive[0] == member {
			alive = alive[1:]
		} else if err == nil {
			event.Forgive(int(member))
		}
	}
	return cmp.Or(err, survivors.Free(), l.Free())
}
