package core

import (
	"errors"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/calls/release"
)

// Do runs the work of a public call, and raises its failure.
func (o *Object[T]) Do(c call.Call, work func(*Base) error) error { return o.Move(c, 0, work) }

// Move is Do for a call that moves so many bytes.
func (o *Object[T]) Move(c call.Call, bytes int, work func(*Base) error) error {
	if err := o.try(c, bytes, work); err != nil {
		return o.Fail(c.Op().Name, err)
	}
	return nil
}

// Try is Do for a caller that raises the failure itself.
func (o *Object[T]) Try(c call.Call, work func(*Base) error) error { return o.try(c, 0, work) }

func (o *Object[T]) try(c call.Call, bytes int, work func(*Base) error) error {
	b := o.Base()
	slot, err := b.Enter(c, bytes)
	if err != nil {
		return FamilyOf[T]().classify(err)
	}
	defer b.Leave(c, slot) // The work may run the user's code, which may panic.
	err = work(b)
	if c.IsCollective() {
		err = b.OrInjectedErr(err)
	}
	if err != nil {
		b.NoteFailureOf(c, err)
	}
	return err
}

// errNoObject gets its class from the kind of object.
var errNoObject = errors.New("it is nil, or was not made by this library")

// Enter records a call, or refuses it. Followed by Leave or [Object.LeaveAndFail], it
// is Do for the calls that are too short to afford a closure. The caller has c
// among its arguments, by which a hang report finds its goroutine.
func (b *Base) Enter(c call.Call, bytes int) (*call.Slot, error) {
	if b == nil {
		return nil, UseMPI(func() error { return errNoObject })
	}
	slot, begun := b.calls.TryBegin(c)
	if begun && gate.Load() == 0 && b.state.Load() == live && (!c.IsCollective() || b.takeTurn()) {
		return slot, nil
	}
	return b.enterSlowly(c, bytes, slot, begun)
}

// enterSlowly is the rest of Enter, for a call that may be refused, observed or given an injected fault.
func (b *Base) enterSlowly(c call.Call, bytes int, slot *call.Slot, begun bool) (*call.Slot, error) {
	var injected error
	op := c.Op()
	if op.Role != call.Closes { // For those, TryOrGiveUp asks on the caller's goroutine.
		if fault := b.faultDue(op); fault != nil {
			if begun {
				c.End(slot) // The fault may panic, or never return.
			}
			var refusal error
			refusal, injected = b.fire(fault, op)
			if refusal != nil {
				return nil, refusal
			}
			begun = false
		}
	}
	if !begun {
		slot = b.calls.BeginSlowly(c)
	}
	err := enterGate()
	if err == nil {
		if err = b.admit(c); err == nil {
			if injected != nil {
				b.InjectedErr = injected
			}
			slot.Ticket = 0
			if config.Observer != nil && c.Op().Role != call.Closes { // TryOrGiveUp shows those, with the caller's Go line.
				slot.Ticket = config.Observer.Begin(b, c, c, bytes)
			}
			return slot, nil
		}
		leaveGate()
	}
	c.End(slot)
	return nil, err
}

func (b *Base) admit(c call.Call) error {
	state := b.state.Load()
	switch {
	case state == uninitialized:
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

// takeTurn claims the object for a collective, and tells whether it was free. It does not wait:
// a lock would order two collectives differently on each rank.
func (b *Base) takeTurn() bool {
	turn := b.turn.Load() &^ 1
	return b.turn.CompareAndSwap(turn, turn|1)
}

// Leave ends a call that has succeeded.
func (b *Base) Leave(c call.Call, slot *call.Slot) {
	if c.IsCollective() {
		release.Store64(&b.turn, b.FromGo()<<1)
	}
	if gate.Load() != 0 {
		leaveObserved(slot.Ticket)
	}
	c.End(slot)
}

// CountCollective counts a collective whose messages are our own, so that the members' numbers are compared. It returns its number.
func (b *Base) CountCollective() uint64 {
	entered := b.Join()
	b.turn.Store(b.FromGo() << 1)
	return entered
}

// LeaveAndFail ends a call that was refused or has failed, and raises the failure.
func (o *Object[T]) LeaveAndFail(c call.Call, slot *call.Slot, err error) error {
	if slot != nil {
		o.base.NoteFailureOf(c, err)
		o.base.Leave(c, slot)
	}
	return o.Fail(c.Op().Name, FamilyOf[T]().classify(err))
}

// Track records a further call that is part of one in progress, until end.
func (b *Base) Track(c call.Call) (end func()) {
	slot, begun := b.calls.TryBegin(c)
	if !begun {
		slot = b.calls.BeginSlowly(c)
	}
	return func() { c.End(slot) }
}

// faultDue returns the fault that is to be injected into a call, if any.
func (b *Base) faultDue(op *call.Op) *inject.Fault {
	if !inject.Armed() || b == nil || gate.Load()&(gateClosed|gateAborting) != 0 {
		return nil
	}
	return inject.Due(op, b.kind)
}

// fire returns the failure that refuses the call, or else the one that the ranks are to agree on in it.
func (b *Base) fire(fault *inject.Fault, op *call.Op) (refusal, shared error) {
	err := fault.Fire(op)
	if err == nil || op.Agrees {
		return nil, err
	}
	b.NoteFailure(err)
	return err, nil
}
