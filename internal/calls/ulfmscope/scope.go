// Package ulfmscope holds the state that the objects of one attempt of ulfm.Run share, since they are revoked together.
package ulfmscope

import (
	"sync"
	"sync/atomic"
)

// Scope marks the objects of one attempt of a ulfm.Run.
type Scope struct {
	// Freeing keeps a revocation from a handle that is being freed.
	Freeing sync.RWMutex
	// Broken says that a call in the scope has met a dead rank or a revocation.
	Broken atomic.Bool
	// Cancelled says that the function's context has told it of one.
	Cancelled atomic.Bool
	// Completed says that the function has succeeded on all ranks, and Abandoned that it has not. Neither is set while it runs.
	Completed, Abandoned atomic.Bool
	number               atomic.Uint64
}

// scopes hands out numbers that are unique in the process.
var scopes atomic.Uint64

// Number stands for the scope in C. That of nil is 0.
func (s *Scope) Number() uint64 {
	if s == nil {
		return 0
	}
	s.number.CompareAndSwap(0, scopes.Add(1))
	return s.number.Load()
}

// HoldRevocation keeps the scope, which may be nil, from being revoked until release.
func (s *Scope) HoldRevocation() (release func()) {
	if s == nil {
		return func() {}
	}
	s.Freeing.RLock()
	return s.Freeing.RUnlock
}
