package audit

import (
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/group"
)

// Account is what this rank has done in an object's collectives. Its methods
// belong to the collective that is in progress.
type Account struct {
	group.Identity
	entered, digest, imbalance uint64
	// broken says that a call has met a dead rank or a revocation, or that collectives are out of step.
	broken atomic.Bool
}

// Entered counts the collectives that have passed our checks.
func (a *Account) Entered() uint64 { return a.entered }

// Join counts a collective, and returns its number.
func (a *Account) Join() uint64 {
	a.entered++
	return a.entered
}

// Break records that the members' collectives are out of step for a known reason. Any goroutine may call it.
func (a *Account) Break() { a.broken.Store(true) }

// Broken tells whether Break was called.
func (a *Account) Broken() bool { return a.broken.Load() }

// Announce is Join for a blocking collective on a communicator. With check=on
// it first compares the signature with the other ranks'.
func (a *Account) Announce(s *Signature) error {
	if comparing {
		return a.compareAndJoin(s)
	}
	a.Sign(s)
	return nil
}

// Sign is Announce with check=off.
func (a *Account) Sign(s *Signature) {
	a.digest = s.fold(a.digest)
	a.entered++
}

func (a *Account) compareAndJoin(s *Signature) error {
	comparison := s.Compare(a.Handle, a.Rank, a.Members, true)
	err := comparison.Verdict()
	if err == nil {
		a.Join()
	} else if !comparison.allBlocking() {
		a.Break()
	}
	return err
}

// Balance follows Announce in a v form. With check=on it compares what each rank
// sends with what its receiver expects; otherwise Finalize compares their sums.
func (a *Account) Balance(flows *Flows) error {
	if !comparing {
		a.imbalance += flows.imbalance(a.Rank, a.ID, a.entered)
		return nil
	}
	difference, err := flows.compare(&a.Identity)
	if err != nil {
		return err
	}
	return a.ShareError(a.Handle, difference)
}

// AnnounceLater is Announce and Balance for a nonblocking collective, whose caller
// takes the verdict when the comparison, if there is one, is done. Flows may be nil.
func (a *Account) AnnounceLater(s *Signature, flows *Flows) *Comparison {
	if !comparing {
		if a.Sign(s); flows != nil {
			a.imbalance += flows.imbalance(a.Rank, a.ID, a.entered)
		}
		return nil
	}
	comparison := s.Compare(a.Handle, a.Rank, a.Members, false)
	if a.Join(); flows != nil {
		comparison.addBalance(flows.imbalance(a.Rank, a.ID, a.entered))
	}
	return comparison
}

// Submit sends the account's tally to the next member, and books it against that of the previous one.
func (a *Account) Submit(name string, trust Trust) {
	if a.imbalance != 0 {
		carry(a.imbalance, trust, name)
	}
	submit(tally{a.ID, a.entered, a.digest, trust}, name, int(a.Members[(a.Rank+a.Size-1)%a.Size]), int(a.Members[(a.Rank+1)%a.Size]))
}

// tallyPatience is how long Free waits for its neighbour before it leaves the comparison for later.
const tallyPatience = 100 * time.Millisecond

// AwaitComparison gives the previous member's tally a moment to arrive.
func (a *Account) AwaitComparison() {
	await(tallyPatience, func(dead []int) bool { p := ledger.pairs[a.ID]; return p == nil || !p.awaits(dead) })
}
