package core

import "github.com/mpiguard/mpiguard/internal/calls/native"

// InternalComm returns the communicator for the members' own traffic, or zero if they have none.
func (b *Base) InternalComm() native.Handle { return native.Handle(b.internalComm.Load()) }

// SetInternalComm gives the object its InternalComm.
func (b *Base) SetInternalComm(internalComm native.Handle) {
	b.internalComm.Store(uintptr(internalComm))
}

// DupInternalComm makes an InternalComm for an object of b's members. It is collective.
func (b *Base) DupInternalComm() (native.Handle, error) {
	current().freeLeftInternalComms()
	internalComm, err := native.Dup(b.Handle)
	if err == nil && native.ULFM() {
		err = native.AwaitMade(b.Handle, internalComm)
	}
	if err != nil {
		Discard(internalComm)
		return 0, err
	}
	return internalComm, nil
}

// EnsureInternalComm gives a communicator an InternalComm, unless it has one. It is collective.
func (b *Base) EnsureInternalComm() error {
	if b.InternalComm() != 0 {
		return nil
	}
	internalComm, err := b.DupInternalComm()
	b.SetInternalComm(internalComm)
	if err != nil || !native.ULFM() {
		return err
	}
	return native.Barrier(b.Handle) // A member that has failed to get the InternalComm could not revoke it.
}

// RevokeInternalCommAfter returns the outcome of messages on the InternalComm. After a failure under ULFM, it frees the members that wait there for this one.
func (b *Base) RevokeInternalCommAfter(err error) error {
	if err != nil && native.ULFM() {
		_ = native.Revoke(b.InternalComm()) // That fails only if it has been done already.
	}
	return err
}

// FreeInternalComm frees the object's InternalComm.
func (b *Base) FreeInternalComm() error {
	defer b.Scope.HoldRevocation()()
	internalComm := native.Handle(b.internalComm.Swap(0))
	if internalComm == 0 {
		return nil
	}
	return native.KindComm.Free(internalComm)
}
