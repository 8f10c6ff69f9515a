package core

import (
	"sync"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Open MPI crashes if a communicator is freed under a nonblocking or persistent collective. And under
// ULFM, only the handle can tell a request of a revocation. So requests hold a freed communicator's handle.

// handleHolds counts the holds on each communicator that has any.
type handleHolds struct {
	sync.Mutex
	holds map[*Base]int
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
	return b.FreeHandle()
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
