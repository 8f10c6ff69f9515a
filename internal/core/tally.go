package core

import (
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/native"
)

// tallyPatience is how long Free waits for its neighbour before it leaves the comparison for later.
const tallyPatience = 100 * time.Millisecond

// owed holds the communicators that foreign code freed, from inside a call in
// which we could not send their tallies.
var owed struct {
	sync.Mutex
	objects []*Base
}

func (b *Base) audited() bool {
	return config.Peers && b.kind == native.KindComm && b.Size > 1 && b.ID&guessedID == 0
}

func (b *Base) closeAccount() {
	if b.audited() {
		b.submitTally()
		audit.Await(b.ID, tallyPatience)
	}
}

func (b *Base) submitTally() {
	tally := audit.Tally{ID: b.ID, Entered: b.entered, Digest: b.digest}
	switch {
	case b.lost():
		tally.Trust = audit.Void
	case b.shared.Load() || b.Scope != nil:
		tally.Trust = audit.Partial
	}
	if b.imbalance != 0 {
		audit.Carry(b.imbalance, tally.Trust, b.Name())
	}
	audit.Submit(tally, b.Name(), int(b.Members[(b.Rank+b.Size-1)%b.Size]), int(b.Members[(b.Rank+1)%b.Size]))
}

func (b *Base) lost() bool {
	if b.broken.Load() || !native.ULFM() || b.kind != native.KindComm || b.state.Load() == freed {
		return b.broken.Load()
	}
	dead, _ := native.Failed(b.Handle, false)
	return len(dead) > 0 || native.Revoked(b.Handle)
}

func settleAccounts() {
	owed.Lock()
	defer owed.Unlock()
	for _, b := range slices.Concat(liveObjects(), owed.objects) {
		if b.audited() {
			b.submitTally()
		}
	}
	audit.Settle()
}
