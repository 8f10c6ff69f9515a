package core

import (
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/ulfmscope"
)

// Open MPI crashes if a communicator is freed under a nonblocking or persistent collective. And under
// ULFM, only the handle can tell a request of a revocation. So requests hold a freed communicator's handle.

// handleHolds counts the holds on each communicator that has any.
type handleHolds struct {
	sync.Mutex
	holds map[*Base]int
	// kept lists the freed communicators on which an attempt of ulfm.Run has a hold.
	kept []*Base
}

// HoldHandle puts off the native free of a communicator of ours until ReleaseHandle.
func (b *Base) HoldHandle() {
	held := &current().held
	held.Lock()
	defer held.Unlock()
	held.holds[b]++
}

// ReleaseHandle ends a hold. The last one frees the native communicator, so the first must be that of its Free.
func (b *Base) ReleaseHandle() error {
	held := &current().held
	held.Lock()
	held.holds[b]--
	last := held.holds[b] == 0
	if last {
		delete(held.holds, b)
	}
	held.Unlock()
	if !last {
		return nil
	}
	Discard(native.Handle(b.internalComm.Swap(0)))
	return b.FreeHandle()
}

// A function that fails in ulfm.Run may free a communicator on which another rank is sending it a long message. Only a rank
// that still has the communicator can refuse that message, and no revocation ends the send otherwise. So the attempt keeps
// it until the function has returned on all ranks, or until this rank makes another, which shows that it has not failed.

func (b *Base) isInRunningAttempt() bool {
	return native.ULFM() && !b.Adopted && b.Scope != nil && !b.Scope.Completed.Load() && !b.Scope.Abandoned.Load()
}

func (b *Base) listAsKept() {
	held := &current().held
	held.Lock()
	defer held.Unlock()
	held.kept = append(held.kept, b)
}

// ReleaseKept ends an attempt's holds on its freed communicators.
func ReleaseKept(s *ulfmscope.Scope) {
	var released []*Base
	held := &current().held
	held.Lock()
	held.kept = slices.DeleteFunc(held.kept, func(b *Base) bool {
		if b.Scope == s {
			released = append(released, b)
		}
		return b.Scope == s
	})
	held.Unlock()
	for _, b := range released {
		_ = b.ReleaseHandle() // Its Free has returned long since.
	}
}

// VisitHeld visits the freed communicators whose handles are held. Those stay valid meanwhile.
func VisitHeld(visit func(*Base)) {
	held := &current().held
	held.Lock()
	defer held.Unlock()
	for b := range held.holds {
		if b.Freed() {
			visit(b)
		}
	}
}

// AnchorHandle returns a request that is never started. Until it is freed, the library itself
// puts off the end of a communicator that foreign code frees.
func (b *Base) AnchorHandle() *native.Request {
	anchor := new(native.Request)
	_ = anchor.Post(b.Handle, native.Persistent|native.Receiving, native.ScalarsOf([]byte(nil)), b.Rank, 0) // The collective will fail too.
	return anchor
}
