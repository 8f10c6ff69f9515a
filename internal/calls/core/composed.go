package core

import (
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// A composed collective is more than one plain call of MPI, so a member that is no mpiguard program could not match it.

// DoComposed is Do for a composed collective. The work runs once the call has been announced to the other members.
func (o *Object[T]) DoComposed(c call.Call, work func(*Base) error) error {
	if err := o.TryComposed(c, work); err != nil {
		return o.Fail(c.Op().Name, err)
	}
	return nil
}

// TryComposed is DoComposed for a caller that raises the failure itself.
func (o *Object[T]) TryComposed(c call.Call, work func(*Base) error) error {
	return o.try(c, 0, func(b *Base) error {
		if err := b.AnnounceOwn(&audit.Signature{Op: c.Op()}); err != nil {
			return err
		}
		return work(b)
	})
}

// NewChild returns the communicator for a handle that a collective on parent has just made, or nil for
// a zero handle. It is collective over parent, and on a failure it frees the handle.
// C is always comm.Comm, which this package cannot import.
func NewChild[C any](parent *C, handle native.Handle, sameMembers bool, op string) (*C, error) {
	o, child := ObjectOf(parent), new(C)
	id, err := o.base.derive(handle, sameMembers)
	if err == nil {
		ReleaseKept(o.base.Scope)
	}
	if err == nil && handle != 0 {
		err = ObjectOf(child).Open(child, id, op, "", o.Errhandler())
	}
	if err != nil || handle == 0 {
		Discard(handle)
		return nil, err
	}
	return child, nil
}

// DupPrivate returns a copy of parent for the messages of a series, a field or a plan. Revoking
// parent revokes the copy too. It is a step of a composed collective on parent.
func DupPrivate[C any](parent *C, op string) (*C, error) {
	owner := ObjectOf(parent).Base()
	handle, err := native.Dup(owner.Handle)
	if err != nil {
		return nil, err
	}
	private, err := NewChild(parent, handle, true, op)
	if err == nil {
		ObjectOf(private).Base().Owner.Store(owner)
	}
	return private, err
}

// OpenWithInternalComm is Open for a new window or file, which starts with the default handler. On a failure
// it frees internalComm, which may be zero. The library's own object then stays, since only all ranks together can free it.
func (o *Object[T]) OpenWithInternalComm(self T, id group.Identity, internalComm native.Handle, op, name string) error {
	o.base.SetInternalComm(internalComm)
	err := o.Open(self, id, op, name, FamilyOf[T]().Default())
	if err != nil {
		_ = o.base.FreeInternalComm()
	}
	return err
}
