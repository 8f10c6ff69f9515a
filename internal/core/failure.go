package core

import (
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/wire"
)

// Refuse makes the error of one of our own checks.
func Refuse(class errhandler.Class, format string, args ...any) error {
	return &errhandler.Error{Class: class, Err: fmt.Errorf(format, args...)}
}

// Fail is the one path from a failed call to its handler. No lock is held and C
// has returned, so the handler may panic or call MPI.
func (o *Object[T]) Fail(op string, err error) error {
	var self T
	slot := &FamilyOf[T]().fallback
	if o != nil {
		self = o.self
	}
	if o.born() {
		slot = &o.slot
	}
	return slot.Raise(self, Label(op, o.Name(), err))
}

// Label returns err as an Error that names the call and the object.
func Label(op, object string, err error) *errhandler.Error {
	failure := errhandler.Error{Class: wire.ClassOf(err), Err: err}
	if given, ok := err.(*errhandler.Error); ok { //nolint:errorlint // A wrapper's text must be kept.
		failure = *given
	}
	failure.Op, failure.Object = op, object
	return &failure
}

// NoteFailure remembers a failure that comes from a dead rank or a revocation.
func (b *Base) NoteFailure(err error) {
	if b.state.Load() == live && b.kind == native.KindComm {
		native.ExplainLoss(b.Handle, err)
	}
	if IsLoss(err) {
		b.Break()
		if b.Scope != nil {
			b.Scope.broken.Store(true)
		}
	}
}

// Break records that the members' collectives are out of step for a known reason.
func (b *Base) Break() { b.broken.Store(true) }

// IsLoss tells whether err comes from a dead rank or a revocation.
func IsLoss(err error) bool {
	return errors.Is(err, errhandler.ErrProcFailed) || errors.Is(err, errhandler.ErrProcFailedPending) || errors.Is(err, errhandler.ErrRevoked)
}
