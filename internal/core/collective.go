package core

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Join counts a collective that has passed our checks, and returns its number.
func (b *Base) Join() uint64 {
	b.entered++
	return b.entered
}

// Announce is Join for a blocking collective on a communicator. With check=on
// it first compares the signature with the other ranks'.
func (b *Base) Announce(s audit.Signature) error {
	if Comparing() {
		return b.compareAndJoin(s)
	}
	b.digest = s.Fold(b.digest)
	b.Join()
	return nil
}

func (b *Base) compareAndJoin(s audit.Signature) error {
	comparison, err := s.Compare(b.Handle, b.Rank, b.Members, true)
	if err != nil {
		return err
	}
	if err = comparison.Verdict(); err == nil {
		b.Join()
	} else if !comparison.AllBlocking() {
		b.Break()
	}
	return err
}

// Balance follows Announce in a v form. With check=on it compares what each rank
// sends with what its receiver expects; otherwise Finalize compares their sums.
func (b *Base) Balance(flows audit.Flows) error {
	if !Comparing() {
		b.imbalance += flows.Imbalance(b.ID, b.entered)
		return nil
	}
	difference, err := flows.Compare(b.Handle, b.Members)
	if err != nil {
		return err
	}
	return b.Settle(b.Handle, difference)
}

// AnnounceLater is Announce for a nonblocking collective, whose caller takes
// the verdict when the comparison, if there is one, is done.
func (b *Base) AnnounceLater(s audit.Signature) (sequence uint64, comparison *audit.Comparison, err error) {
	if !Comparing() {
		b.digest = s.Fold(b.digest)
	} else if comparison, err = s.Compare(b.Handle, b.Rank, b.Members, false); err != nil {
		return 0, nil, err
	}
	return b.Join(), comparison, nil
}

// Checking tells whether check is on.
func Checking() bool { return config.Check }

// Comparing tells whether each call is compared with the other ranks'.
func Comparing() bool { return config.Check && config.Peers }

// guessedID marks an ID that the members did not agree on, and that may not be unique.
const guessedID = 1 << 63

// WorldID is the ID of the world.
const WorldID = 1

var serial atomic.Uint64

// NewID returns an ID that no other rank returns.
func NewID() uint64 { return uint64(abort.Rank()+1)<<40 | serial.Add(1) }

// Derive gives the identity of a communicator just made from b. It is
// collective over the new one.
func (b *Base) Derive(handle native.Handle, sameMembers bool) (Identity, error) {
	id := Identity{Handle: handle, Rank: b.Rank, Size: b.Size, Members: b.Members, Scope: b.Scope}
	if !config.Peers {
		return Describe(native.KindComm, handle)
	}
	var err error
	if !sameMembers {
		if id.Rank, id.Size, err = native.KindComm.Place(handle); err != nil {
			return id, err
		}
		// Translating the ranks locally takes quadratic time in Open MPI.
		if id.Members, err = native.GatherAll(handle, id.Size, int32(abort.Rank())); err != nil {
			return id, err
		}
	}
	proposal := []uint64{NewID()}
	err = native.Broadcast(handle, proposal, 0)
	id.ID = proposal[0]
	return id, err
}

// Survivors gives the identity of a communicator just shrunk from b. It sends
// nothing, since another rank may die at any moment.
func (b *Base) Survivors(handle native.Handle) (Identity, error) {
	id, err := Describe(native.KindComm, handle)
	b.shrunk++
	id.ID, id.Scope = audit.Mix(b.ID, b.shrunk)&^guessedID|b.ID&guessedID, b.Scope
	return id, err
}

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
