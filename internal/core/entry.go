package core

import (
	"errors"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
)

// Do runs the work of a public call, and raises its failure.
func (o *Object[T]) Do(c call.Call, work func(*Base) error) error {
	if err := o.Try(c, work); err != nil {
		return o.Fail(c.Op().Name, err)
	}
	return nil
}

// Try is Do for a caller that raises the failure itself.
func (o *Object[T]) Try(c call.Call, work func(*Base) error) error {
	b := o.Base()
	slot, err := b.Enter(c)
	if err == nil {
		err = work(b)
	}
	if err != nil {
		return o.leaveFailed(c, slot, err)
	}
	b.Leave(c, slot)
	return nil
}

// errNoObject gets its class from the kind of object.
var errNoObject = errors.New("it is nil, or was not made by this library")

// Enter records a call, or refuses it. Followed by Leave or [Object.LeaveAndFail], it
// is Do for the calls that are too short to afford a closure. The caller has c
// among its arguments, by which a hang report finds its goroutine.
func (b *Base) Enter(c call.Call) (*atomic.Uint64, error) {
	if b == nil {
		return nil, UseMPI(func() error { return errNoObject })
	}
	slot, begun := b.calls.TryBegin(c)
	if begun && gate.Load() == 0 && b.state.Load() == live && (!c.IsCollective() || b.takeTurn()) {
		return slot, nil
	}
	return b.enterWithCare(c, slot, begun)
}

func (b *Base) enterWithCare(c call.Call, slot *atomic.Uint64, begun bool) (*atomic.Uint64, error) {
	if !begun {
		slot = b.calls.Insist(c)
	}
	err := enterGate()
	if err == nil {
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

// Leave ends a call that has succeeded.
func (b *Base) Leave(c call.Call, slot *atomic.Uint64) {
	if c.IsCollective() {
		b.turn.Store(b.entered << 1)
	}
	leaveGate()
	c.End(slot)
}

// LeaveAndFail ends a call that was refused or has failed, and raises the failure.
func (o *Object[T]) LeaveAndFail(c call.Call, slot *atomic.Uint64, err error) error {
	return o.Fail(c.Op().Name, o.leaveFailed(c, slot, err))
}

func (o *Object[T]) leaveFailed(c call.Call, slot *atomic.Uint64, err error) error {
	if slot != nil {
		o.base.NoteFailure(err)
		o.base.Leave(c, slot)
	}
	return FamilyOf[T]().classify(err)
}

// Track records a further call that is part of one in progress.
func (b *Base) Track(c call.Call) *atomic.Uint64 { return b.calls.Begin(c) }
