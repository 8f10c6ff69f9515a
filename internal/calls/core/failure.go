package core

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// Refuse makes the error of one of our own checks.
func Refuse(class errhandler.Class, format string, args ...any) error {
	return &errhandler.Error{Class: class, Err: fmt.Errorf(format, args...)}
}

// Fail is the one path from a failed call to its handler. No lock is held and C
// has returned, so the handler may panic or call MPI.
func (o *Object[T]) Fail(op string, err error) error { return o.FailAs(op, o.Name(), err) }

// FailAs is Fail for a thing that has a name of its own, and the object's handler.
func (o *Object[T]) FailAs(op, name string, err error) error {
	var self T
	slot := &FamilyOf[T]().fallback
	if o != nil {
		self = o.self
	}
	if o.initialized() {
		slot = &o.slot
		if (o.base.Interrupted(err) || o.base.unwinding(op)) && slot.Get() != errhandler.Throw {
			return CallError(op, name, err)
		}
	}
	return raise(slot, self, CallError(op, name, err))
}

// CallError returns err as an Error that names the call and the object.
func CallError(op, object string, err error) *errhandler.Error {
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
		b.nameTheDead(err)
	}
	if IsLoss(err) {
		b.Break()
		if b.Scope != nil {
			b.Scope.Broken.Store(true)
		}
	}
}

// NoteFailureOf is NoteFailure that also words what the library makes of ranks that disagree in a collective.
func (b *Base) NoteFailureOf(c call.Call, err error) {
	b.NoteFailure(err)
	if c.IsCollective() && b.kind == native.KindComm && b.InternalComm() != 0 && IsLoss(err) {
		_ = b.RevokeInternalCommAfter(err) // Other members may have got past this failure, and wait there.
	}
	vague := []errhandler.Class{errhandler.ErrTruncate, errhandler.ErrOther, errhandler.ErrIntern, errhandler.ErrCount, errhandler.ErrInStatus}
	failure, ours := err.(*errhandler.Error) //nolint:errorlint // Only the library's own answer counts.
	if !ours || failure.Code == 0 || !c.IsCollective() || b.kind != native.KindComm || config.Check || !slices.Contains(vague, failure.Class) {
		return
	}
	const advice = "the ranks may differ in a length, a count or a type; run with check=on (MPIGUARD_CHECK=on) to find out"
	text := failure.Err.Error()
	switch {
	case strings.Contains(text, "Too many communicators"): // MPICH has named the cause.
	case failure.Class == errhandler.ErrTruncate || strings.Contains(text, "known error not in list"):
		failure.Err = errors.New(advice)
	default:
		failure.Err = fmt.Errorf("%s; %s", text, advice)
	}
}

// CheckNotRevoked follows a nonblocking collective, which a revocation can cut short without an error.
func (b *Base) CheckNotRevoked() error {
	if native.ULFM() && b.state.Load() == live && native.Revoked(b.Handle) {
		return Refuse(errhandler.ErrRevoked, "it may have been cut short")
	}
	return nil
}

func (b *Base) nameTheDead(err error) {
	failure, ours := errors.AsType[*errhandler.Error](err)
	if !ours || failure.Code == 0 || failure.Class != errhandler.ErrProcFailed {
		return
	}
	dead, _ := native.Failed(b.Handle, false)
	for i, rank := range dead {
		dead[i] = int(b.Members[rank])
	}
	if dead != nil {
		failure.Err = errors.New(hang.RanksOf(dead...).String())
	}
}

// Lost tells whether the object has met a death or a revocation, or is out of step for a known reason.
func (b *Base) Lost() bool {
	if b.Broken() || !native.ULFM() || b.kind != native.KindComm || b.state.Load() == freed {
		return b.Broken()
	}
	dead, _ := native.Failed(b.Handle, false)
	return len(dead) > 0 || native.Revoked(b.Handle)
}

// Interrupted tells whether err is a death or a revocation inside a ulfm.Run. That
// is for Run to act on, so no handler may abort the job for it.
func (b *Base) Interrupted(err error) bool { return b != nil && b.Scope != nil && IsLoss(err) }

// unwinding tells whether op cleans up after a function that ulfm.Run has interrupted, which may have left things half done.
func (b *Base) unwinding(op string) bool {
	return b.Scope != nil && (b.Scope.Broken.Load() || b.Scope.Cancelled.Load()) && slices.Contains(cleanups, op)
}

// IsLoss tells whether err comes from a dead rank or a revocation.
func IsLoss(err error) bool {
	return errors.Is(err, errhandler.ErrProcFailed) || errors.Is(err, errhandler.ErrProcFailedPending) || errors.Is(err, errhandler.ErrRevoked)
}
