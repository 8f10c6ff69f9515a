// Package core is what communicators, windows and files share: a record of
// their calls, and the one path from a failed call to its handler.
//
// A public call does its work between [Base.Enter] and [Base.Leave], most often
// through [Object.Do]. The work returns an error, from our checks or from package
// native, and [Object.Fail] hands it to the handler.
package core

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// The states of an object.
const (
	uninitialized = iota
	live
	freeing
	freed
)

// Base is the part of an object that does not depend on its Go type.
type Base struct {
	audit.Account
	// EndEpochs makes a leaked window fit to free. It is collective.
	EndEpochs func()
	// Forget lets go of what the object pins, once foreign code has freed it.
	Forget func()
	// Owner is the communicator that this private one serves, if any. Revoking that revokes this one too.
	Owner atomic.Pointer[Base]
	// Repaired says that the program has revoked or shrunk the communicator itself, and so knows of a death there.
	Repaired atomic.Bool
	// internalComm carries the members' own traffic, which must stay off the user's communicator. Zero is none.
	internalComm atomic.Uintptr
	// background is set only on the communicator of a checkpoint series.
	background atomic.Pointer[Background]

	// Recorded belongs to the observer. It is zero again after a change of name.
	Recorded atomic.Uint32

	// HandsOutTasks says that the object hands out tasks, so that a wait on it is no sign of a straggler.
	HandsOutTasks bool

	// handleLock keeps Free waiting while a goroutine that is in no call on the object uses its handle, as a hang report does.
	handleLock sync.Mutex
	state      atomic.Uint32
	// turn is twice the number of collectives entered from Go, plus one while one is in progress.
	turn atomic.Uint64
	// These belong to the collective that has the turn.
	childCount uint64
	lists      []int32
	levels     levelGuard
	calls      call.Record

	kind       native.Kind
	index      f2c.Index
	name       atomic.Pointer[string]
	made       traceback.Frame
	predefined bool
	// shared says that foreign code has the handle.
	shared atomic.Bool
	// partialFailure is a failure of this rank that may have left the others inside the library.
	partialFailure atomic.Pointer[string]
	ownersHandler  native.Handle
	object         typed
}

// typed is what a Base needs of its Object, which does depend on the Go type.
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

// Turn counts the collectives that have returned.
func (b *Base) Turn() uint64 { return b.turn.Load()>>1 + b.FromForeign() }

// Kind returns the kind of object.
func (b *Base) Kind() native.Kind { return b.kind }

// Origin words where an object was made, or gives "" for a predefined one.
func (b *Base) Origin() string {
	if b.predefined {
		return ""
	}
	return fmt.Sprintf("the %s %q, made by %s at %s", kinds[b.kind].noun, b.Name(), b.made.Function, b.made.Place)
}

// ListsFor returns room for the counts of a blocking v form. Only a rank that has counts needs room for all ranks.
func (b *Base) ListsFor(k *native.Collective) []int32 {
	if k.SendCounts == nil && k.RecvCounts == nil {
		return noLists[:]
	}
	if b.lists == nil {
		b.lists = make([]int32, native.ListsPerRank*b.Size)
	}
	return b.lists
}

// noLists serves the calls that have no counts. It is never written, so all of them can share it.
var noLists [native.ListsPerRank]int32

// OwnerOf returns the public object that b is a part of.
func OwnerOf[T any](b *Base) T { return b.object.(*Object[T]).self }
