package core

import (
	"errors"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
)

// Do runs the work of a public call, and raises its failure.
func (o *Object[T]) Do(c call.Call, work func(*Base) error) error {
	slot, err := o.Base().Enter(c)
	if err == nil {
		err = work(&o.base)
	}
	return o.Leave(c, slot, err)
}

// Try is Do for a caller that raises the failure itself.
func (o *Object[T]) Try(c call.Call, work func(*Base) error) error {
	slot, err := o.Base().Enter(c)
	if err == nil {
		err = work(&o.base)
	}
	if err != nil {
		return FamilyOf[T]().classify(o.Base().leaveFailed(c, slot, err))
	}
	return o.Leave(c, slot, nil)
}

// errNoObject gets its class from the kind of object.
var errNoObject = errors.New("it is nil, or was not made by this library")

// Enter records a call, or refuses it. With [Object.Leave] it is Do for the calls
// that are too short to afford a closure. The caller has c among its arguments,
// by which a hang report finds its goroutine.
func (b *Base) Enter(c call.Call) (slot *atomic.Uint64, err error) {
	if b == nil {
		return nil, UseMPI(func() error { return errNoObject })
	}
	slot = b.calls.Begin(c)
	if gate.Load() == 0 && b.state.Load() == live && (!c.IsCollective() || b.takeTurn()) {
		return slot, nil
	}
	if err = enterGate(); err == nil {
		if err = b.admit(c); err == nil {
			return slot, nil
		}
		leaveGate()
	}
	c.End(slot)
	return nil, err
}

func (b *Base) admit(c call.Call) error {
	switch state := b.state.Load(); {
	case state == unborn:
		return errNoObject
	case state == freed:
		return Refuse(errhandler.ErrFreed, "it was freed or closed earlier")
	case state == freeing:
		return Refuse(errhandler.ErrBusy, "another goroutine is freeing it")
	case c.IsCollective() && !b.takeTurn():
		return Refuse(errhandler.ErrBusy, "another goroutine is in a collective on it")
	}
	return nil
}

// takeTurn does not wait: a lock would order two collectives differently on each rank.
func (b *Base) takeTurn() bool {
	turn := b.turn.Load() &^ 1
	return b.turn.CompareAndSwap(turn, turn|1)
}

// Leave ends a call that Enter has recorded or refused, and raises its failure.
func (o *Object[T]) Leave(c call.Call, slot *atomic.Uint64, err error) error {
	if err != nil {
		return o.Fail(c.Op().Name, o.Base().leaveFailed(c, slot, err))
	}
	o.base.release(c)
	c.End(slot)
	return nil
}

func (b *Base) leaveFailed(c call.Call, slot *atomic.Uint64, err error) error {
	if slot != nil {
		b.NoteFailure(err)
		b.release(c)
		c.End(slot)
	}
	return err
}

func (b *Base) release(c call.Call) {
	if c.IsCollective() {
		b.turn.Store(b.entered << 1)
	}
	leaveGate()
}

// Track records a further call that is part of one in progress.
func (b *Base) Track(c call.Call) *atomic.Uint64 { return b.calls.Begin(c) }
