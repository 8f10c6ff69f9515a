// Package audit finds ranks that disagree: always by a digest of each
// communicator's collectives, and with check=on call by call.
package audit

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peer"
)

// Our tags on the private communicator.
const (
	tallyTag = peer.Tag + 1 + iota
	labelTag
)

// grace lets a rank that left early report why, before we report that it left.
const grace = time.Second

var private native.Handle

// Start gives the audits their communicator.
func Start(comm native.Handle) { private = comm }

// Tally is what a rank did on a communicator.
type Tally struct {
	ID, Entered, Digest uint64
	Trust               Trust
}

// Trust says how far a tally can be compared.
type Trust uint64

// The levels of trust. Of two, the higher counts.
const (
	Exact Trust = iota
	// Partial means that collectives may have gone uncounted, or been left out with reason.
	Partial
	// Void means that the communicator was revoked or lost a rank.
	Void
)

// account pairs our tally with that of the member before us, so that all
// members form a ring of comparisons.
type account struct {
	name         string
	previous     int
	ours, theirs *Tally
	complete     time.Time
}

var ledger = struct {
	sync.Mutex
	accounts map[uint64]*account
}{accounts: map[uint64]*account{}}

func accountOf(id uint64) *account {
	if ledger.accounts[id] == nil {
		ledger.accounts[id] = &account{}
	}
	return ledger.accounts[id]
}

// Submit sends the tally to the world rank next, and books it against that of previous.
func Submit(t Tally, name string, previous, next int) {
	words := [...]uint64{t.ID, t.Entered, t.Digest, uint64(t.Trust)}
	_ = native.Send(private, native.BufferOf(words[:]), next, tallyTag, native.Standard) // Only a dead rank refuses it.
	ledger.Lock()
	defer ledger.Unlock()
	a := accountOf(t.ID)
	a.name, a.previous, a.ours = name, previous, &t
	a.compare(false)
}

// Await waits up to limit for the comparison of one communicator.
func Await(id uint64, limit time.Duration) {
	await(limit, func(dead []int) bool { a := ledger.accounts[id]; return a == nil || !a.awaits(dead) })
}

// Review compares the tallies that have arrived since, and ends the job if any differ.
func Review() {
	ledger.Lock()
	defer ledger.Unlock()
	for _, a := range ledger.accounts {
		if a.ours != nil && a.theirs == nil {
			receiveTallies()
			break
		}
	}
	for _, a := range ledger.accounts {
		a.compare(false)
	}
}

// Settle compares everything, once all ranks have submitted all their tallies.
func Settle() {
	limit := 10 * time.Second
	if native.ULFM() {
		limit = time.Second // A communicator may never have reached the other member.
	}
	await(limit, func(dead []int) bool {
		for _, a := range ledger.accounts {
			if a.compare(true); a.awaits(dead) {
				return false
			}
		}
		return true
	})
	dropLabels()
	if !native.ULFM() { // A death leaves the sums open.
		settleFlows()
	}
}

func await(limit time.Duration, done func(dead []int) bool) {
	for began := time.Now(); ; peer.Pause(began) {
		ledger.Lock()
		receiveTallies()
		finished := done(deadRanks())
		ledger.Unlock()
		if finished || time.Since(began) > limit {
			return
		}
	}
}

// receiveWaiting fills words with a message that has arrived, and tells whether there was one.
func receiveWaiting(words []uint64, source, tag int) (from int, received bool) {
	status, found, _ := native.Iprobe(private, source, tag)
	if !found {
		return 0, false
	}
	_, err := native.Recv(private, native.BufferOf(words), status.Source, tag)
	return status.Source, err == nil
}

func receiveTallies() {
	for {
		var words [4]uint64
		if _, received := receiveWaiting(words[:], native.AnySource, tallyTag); !received {
			return
		}
		a := accountOf(words[0])
		a.theirs = &Tally{words[0], words[1], words[2], Trust(words[3])}
		a.compare(false)
	}
}

func deadRanks() (dead []int) {
	if native.ULFM() {
		dead, _ = native.Failed(private, true)
	}
	return dead
}

// awaits tells whether the other tally is still to come.
func (a *account) awaits(dead []int) bool {
	return a.ours != nil && a.theirs == nil && !slices.Contains(dead, a.previous)
}

// compare closes an account that has both tallies. On a difference it never
// returns, and its lock keeps this rank out of MPI_Finalize.
func (a *account) compare(final bool) {
	if a.ours == nil || a.theirs == nil {
		return
	}
	if a.complete.IsZero() {
		a.complete = time.Now()
	}
	trust, sameNumber := max(a.ours.Trust, a.theirs.Trust), a.ours.Entered == a.theirs.Entered
	difference := fmt.Sprintf("ranks %d and %d differ in the kind, root, operation, type or count of a collective", a.previous, abort.Rank())
	switch {
	case trust == Void, trust == Partial && !sameNumber, sameNumber && a.ours.Digest == a.theirs.Digest:
		delete(ledger.accounts, a.ours.ID)
		return
	case !sameNumber && !final && time.Since(a.complete) < grace:
		return
	case !sameNumber:
		difference = fmt.Sprintf("rank %d made %d collectives and rank %d made %d", a.previous, a.theirs.Entered, abort.Rank(), a.ours.Entered)
	}
	disagree(fmt.Sprintf("%q", a.name), difference)
}

func disagree(names, difference string) {
	cause := fmt.Sprintf("ranks disagree on %s: %s; results may be wrong; run again with MPIGUARD_CHECK=on (check=on) to find the call", names, difference)
	abort.Together(abort.StatusError, abort.Report(cause, nil), "the comparison of collectives")
}
