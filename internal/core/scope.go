package core

import (
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/native"
)

// Scope is a communicator and all that are made from it, which one rank may
// abandon in the middle of their work.
type Scope struct {
	freeing sync.RWMutex
	broken  atomic.Bool
}

// hold keeps Revoke from a handle that is being freed.
func (s *Scope) hold() (release func()) {
	if s == nil {
		return func() {}
	}
	s.freeing.RLock()
	return s.freeing.RUnlock
}

// Revoke revokes every communicator of the scope.
func (s *Scope) Revoke() {
	s.freeing.Lock()
	defer s.freeing.Unlock()
	_ = UseMPI(func() error {
		for _, b := range s.communicators() {
			_ = native.Revoke(b.Handle) // It fails only if it is revoked already.
		}
		return nil
	})
}

// Abandon keeps the scope's communicators out of the comparisons and the list of leaks.
func (s *Scope) Abandon() {
	for _, b := range s.communicators() {
		b.Break()
	}
}

// Broken tells whether a call in the scope has met a dead rank or a revocation.
func (s *Scope) Broken() bool { return s.broken.Load() }

func (s *Scope) communicators() []*Base {
	var inside []*Base
	for _, b := range liveObjects() {
		if b.Scope == s && b.kind == native.KindComm {
			inside = append(inside, b)
		}
	}
	return inside
}
