package ulfm

import (
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/ulfmscope"
)

// An attempt's scope is its communicator and all that is made from it, which one
// rank may abandon in the middle of their work.

// visitScope visits the scope's live objects, and then its communicators that were freed and still have requests.
func visitScope(s *ulfmscope.Scope, visit func(*core.Base)) {
	visitIfInside := func(b *core.Base) {
		if b.Scope == s {
			visit(b)
		}
	}
	for _, b := range core.Objects() {
		visitIfInside(b)
	}
	core.VisitHeld(visitIfInside)
}

// revokeAll interrupts the calls on every object of the scope.
func revokeAll(s *ulfmscope.Scope) {
	s.Freeing.Lock()
	defer s.Freeing.Unlock()
	_ = core.UseMPI(func() error {
		visitScope(s, func(b *core.Base) { _ = revoke(b) }) // That fails only if it has been done already.
		interpose.RevokeScope(s.Number())
		return nil
	})
}

// revoke revokes an object's InternalComm, and a communicator itself. MPI cannot revoke a window or a file.
func revoke(b *core.Base) error {
	internalComm := b.InternalComm()
	if internalComm != 0 {
		_ = native.Revoke(internalComm)
	}
	if b.Kind() != native.KindComm {
		return nil
	}
	return native.Revoke(b.Handle)
}

// isRevoked tells whether any rank has revoked b, a communicator in a scope.
func isRevoked(b *core.Base) (revoked bool) {
	if core.Serial() { // Another goroutine's call would be refused meanwhile.
		return false
	}
	b.Scope.Freeing.Lock()
	defer b.Scope.Freeing.Unlock()
	_ = core.UseMPI(func() error { revoked = b.CheckNotRevoked() != nil; return nil })
	return revoked
}

// withdrawRequests keeps the requests that the function has left from writing into memory that the next attempt may use. The scope must be revoked.
func withdrawRequests(s *ulfmscope.Scope) {
	_ = core.UseMPI(func() error {
		for _, r := range core.Requests() {
			if r.Describe().Base.Scope == s {
				r.Withdraw()
			}
		}
		return nil
	})
}

// abandon keeps the scope's objects out of the comparisons and the list of leaks.
func abandon(s *ulfmscope.Scope) {
	s.Abandoned.Store(true)
	visitScope(s, (*core.Base).Break)
}
