package core

import (
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/native"
)

// freedByOwner holds the communicators that foreign code freed, from inside a call in
// which we could not submit their accounts.
var freedByOwner struct {
	sync.Mutex
	objects []*Base
}

func (b *Base) audited() bool {
	return config.Peers && b.kind == native.KindComm && b.Size > 1 && b.Agreed()
}

func (b *Base) trust() audit.Trust {
	switch {
	case b.Lost():
		return audit.Void
	case b.shared.Load() || b.Scope != nil:
		return audit.Partial
	}
	return audit.Exact
}

func (b *Base) closeAccount() {
	if b.audited() {
		b.Submit(b.Name(), b.trust())
		b.AwaitComparison()
	}
}

// CloseAccounts compares the collectives of all communicators that are left.
// Every rank must have closed its gate, or be about to.
func CloseAccounts() {
	if !config.Peers {
		return
	}
	freedByOwner.Lock()
	defer freedByOwner.Unlock()
	for _, b := range slices.Concat(Objects(), freedByOwner.objects) {
		if b.audited() {
			b.Submit(b.Name(), b.trust())
		}
	}
	audit.CompareAll()
}
