// Package core is what communicators, windows and files share: a record of
// their calls, and the one path from a failed call to its handler.
//
// A public call wraps its work in [Object.Do]. The work returns an error, from
// our checks or from package native, and [Object.Fail] hands it to the handler.
package core

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Identity is what never changes about an object.
type Identity struct {
	Handle     native.Handle
	Rank, Size int
	// ID is equal on all members.
	ID uint64
	// Members holds each member's world rank.
	Members []int32
	Scope   *Scope
	// Adopted says that foreign code made the object, and frees it.
	Adopted bool
}

// The states of an object.
const (
	unborn = iota
	live
	freeing
	freed
)

// Base is the part of an object that does not depend on its Go type.
type Base struct {
	Identity
	// EndEpochs makes a leaked window fit to free. It is collective.
	EndEpochs func()

	state atomic.Uint32
	// turn is twice the number of collectives entered, plus one while one is in progress.
	turn atomic.Uint64
	// These belong to the collective that has the turn.
	entered, digest, imbalance, offspring uint64
	calls                                 call.Record

	kind       native.Kind
	index      f2c.Index
	name       atomic.Pointer[string]
	made       abort.Frame
	predefined bool
	// shared says that foreign code has the handle.
	shared atomic.Bool
	// broken says that a call has met a dead rank or a revocation, or that collectives are out of step.
	broken        atomic.Bool
	ownersHandler native.Handle
	object        typed
}

// typed is the part of an object that does depend on it.
type typed interface {
	raise(*errhandler.Error)
	handler() *errhandler.Handler
	forget()
}

// Refuse makes the error of one of our own checks.
func Refuse(class errhandler.Class, format string, args ...any) error {
	return &errhandler.Error{Class: class, Err: fmt.Errorf(format, args...)}
}

// run is not inlined, because a hang report finds the goroutine by its arguments.
//
//go:noinline
func (b *Base) run(c call.Call, work func(*Base) error) error {
	slot := b.calls.Begin(c)
	var err error
	switch {
	case gate.Load() != 0 || b.state.Load() != live:
		err = passGate(func() error { return b.runIfLive(c, work) })
	case c.IsCollective():
		err = b.takeTurn(work)
	default:
		err = work(b)
	}
	if err != nil {
		b.NoteFailure(err)
	}
	c.End(slot)
	return err
}

func (b *Base) runIfLive(c call.Call, work func(*Base) error) error {
	switch state := b.state.Load(); {
	case state == unborn:
		return errNoObject
	case state == freed:
		return Refuse(errhandler.ErrFreed, "it was freed or closed earlier")
	case state == freeing:
		return Refuse(errhandler.ErrBusy, "another goroutine is freeing it")
	case c.IsCollective():
		return b.takeTurn(work)
	}
	return work(b)
}

// errNoObject gets its class from the kind of object.
var errNoObject = errors.New("it is nil, or was not made by this library")

// takeTurn refuses a second collective: a lock would order the two differently on each rank.
func (b *Base) takeTurn(work func(*Base) error) error {
	if turn := b.turn.Load(); turn&1 != 0 || !b.turn.CompareAndSwap(turn, turn|1) {
		return Refuse(errhandler.ErrBusy, "another goroutine is in a collective on it")
	}
	err := work(b)
	b.turn.Store(b.entered << 1)
	return err
}

// Track records a further call that is part of one in progress.
func (b *Base) Track(c call.Call) *atomic.Uint64 { return b.calls.Begin(c) }

// Name returns the object's name.
func (b *Base) Name() string {
	if name := b.name.Load(); name != nil {
		return *name
	}
	return ""
}

// Freed tells whether the object has been freed.
func (b *Base) Freed() bool { return b.state.Load() == freed }

// Shared tells whether foreign code has the handle.
func (b *Base) Shared() bool { return b.shared.Load() }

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
