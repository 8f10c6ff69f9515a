// Package core is what communicators, windows and files share: a record of
// their calls, and the one path from a failed call to its handler.
//
// A public call does its work between [Base.Enter] and [Base.Leave], most often
// through [Object.Do]. The work returns an error, from our checks or from package
// native, and [Object.Fail] hands it to the handler.
package core

import (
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
