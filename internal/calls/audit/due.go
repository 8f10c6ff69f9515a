package audit

import (
	"fmt"

	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
)

// A member may be behind another at a Save because a goroutine of its own is yet to make the collective.
// But MPI lets any collective wait for all members. So one that a goroutine has waited for before it
// came to the Save is due: in a correct program every member enters it without the Save's help.

// waited is the last collective that a goroutine has waited for.
type waited struct {
	position  uint64
	goroutine uintptr
}

// due returns the position if that goroutine is the caller, and otherwise zero.
func (w waited) due() uint64 {
	if w.goroutine != caller.Goroutine() {
		return 0
	}
	return w.position
}

// NoteWaited records that the calling goroutine has waited for a request, which nothing else could
// have ended. A persistent collective counts its rounds under an ID of its own. Any goroutine may call it.
func (a *Account) NoteWaited(id, position uint64) {
	w := waited{position, caller.Goroutine()}
	a.lock.Lock()
	defer a.lock.Unlock()
	switch {
	case id == a.ID && position < a.waited.position:
	case id == a.ID:
		a.waited = w
	case a.waitedRounds == nil:
		a.waitedRounds = map[uint64]waited{id: w}
	default:
		a.waitedRounds[id] = w
	}
}

// ForgetRounds follows the end of a persistent collective. Any goroutine may call it.
func (a *Account) ForgetRounds(id uint64) {
	a.lock.Lock()
	defer a.lock.Unlock()
	delete(a.waitedRounds, id)
}

// MarkLast says that this rank cannot enter another of the statement's collectives before the comparison is over.
func (s *Statement) MarkLast() { s.own.Stuck = s.own.Least }

// lag words that a member has not entered a collective that is due, or gives "". Unless that is proven, it still may.
func (t tally) lag() (lag string, proven bool) {
	behind, proven := t.Least, t.Stuck.Entered < t.Due.Entered
	if proven {
		behind = t.Stuck
	}
	if t.Trust != Exact || behind.Entered >= t.Due.Entered {
		return "", false
	}
	return fmt.Sprintf("rank %d made %d collectives before the Save and rank %d made %d", t.Due.WorldRank, t.Due.Entered, behind.WorldRank, behind.Entered), proven
}
