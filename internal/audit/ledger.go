// Package audit finds ranks that disagree: always by a digest of each
// communicator's collectives, and with check=on call by call.
package audit

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/report"
)

// Our tags on the private communicator.
const (
	tallyTag = peer.Tag + 1 + iota
	labelTag
)

// grace lets a rank that left early report why, before we report that it left.
const grace = time.Second

var (
	private   native.Handle
	comparing bool
)

// Start gives the audits their communicator, and tells them whether check is on.
func Start(comm native.Handle, check bool) { private, comparing = comm, check }

// Comparing tells whether each call is compared with the other ranks'.
func Comparing() bool { return comparing }

// tally is what a rank did on a communicator.
type tally struct {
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

// pair is our tally and that of the member before us, so that all
// members form a ring of comparisons.
type pair struct {
	name         string
	previous     int
	ours, theirs *tally
	complete     time.Time
}

var ledger = struct {
	sync.Mutex
	pairs map[uint64]*pair
}{pairs: map[uint64]*pair{}}

func pairOf(id uint64) *pair {
	if ledger.pairs[id] == nil {
		ledger.pairs[id] = &pair{}
	}
	return ledger.pairs[id]
}

// submit sends the tally to the world rank next, and books it against that of previous.
func submit(t tally, name string, previous, next int) {
	words := [...]uint64{t.ID, t.Entered, t.Digest, uint64(t.Trust)}
	_ = native.Send(private, native.BufferOf(words[:]), next, tallyTag, native.Standard) // Only a dead rank refuses it.
	ledger.Lock()
	defer ledger.Unlock()
	p := pairOf(t.ID)
	p.name, p.previous, p.ours = name, previous, &t
	p.compare(false)
}

// Review compares the tallies that have arrived since, and ends the job if any differ.
func Review() {
	ledger.Lock()
	defer ledger.Unlock()
	for _, p := range ledger.pairs {
		if p.ours != nil && p.theirs == nil {
			native.BetweenAgreements(receiveTallies)
			break
		}
	}
	for _, p := range ledger.pairs {
		p.compare(false)
	}
}

// CompareAll compares everything, once all ranks have submitted all their tallies.
func CompareAll() {
	limit := 10 * time.Second
	if native.ULFM() {
		limit = time.Second // A communicator may never have reached the other member.
	}
	await(limit, func(dead []int) bool {
		for _, p := range ledger.pairs {
			if p.compare(true); p.awaits(dead) {
				return false
			}
		}
		return true
	})
	dropLabels()
	if !native.ULFM() { // A death leaves the sums open.
		compareFlows()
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
		p := pairOf(words[0])
		p.theirs = &tally{words[0], words[1], words[2], Trust(words[3])}
		p.compare(false)
	}
}

func deadRanks() (dead []int) {
	if native.ULFM() {
		dead, _ = native.Failed(private, true)
	}
	return dead
}

// awaits tells whether the other tally is still to come.
func (p *pair) awaits(dead []int) bool {
	return p.ours != nil && p.theirs == nil && !slices.Contains(dead, p.previous)
}

// compare closes a pair that has both tallies. A difference makes the rank Aborting.
func (p *pair) compare(final bool) {
	if p.ours == nil || p.theirs == nil {
		return
	}
	if p.complete.IsZero() {
		p.complete = time.Now()
	}
	trust, sameNumber := max(p.ours.Trust, p.theirs.Trust), p.ours.Entered == p.theirs.Entered
	difference := fmt.Sprintf("ranks %d and %d differ in the kind, root, operation, type or count of a collective", p.previous, report.Rank())
	switch {
	case trust == Void, trust == Partial && !sameNumber, sameNumber && p.ours.Digest == p.theirs.Digest:
		delete(ledger.pairs, p.ours.ID)
		return
	case !sameNumber && !final && time.Since(p.complete) < grace:
		return
	case !sameNumber:
		difference = fmt.Sprintf("rank %d made %d collectives and rank %d made %d", p.previous, p.theirs.Entered, report.Rank(), p.ours.Entered)
	}
	delete(ledger.pairs, p.ours.ID)
	disagree(fmt.Sprintf("%q", p.name), difference)
}

func disagree(names, difference string) {
	cause := fmt.Sprintf("ranks disagree on %s: %s; results may be wrong; run again with MPIGUARD_CHECK=on (check=on) to find the call", names, difference)
	ending.Verdict{Cause: exit.Error, Report: report.Format(cause, nil), Actor: "the comparison of collectives", Shared: true}.Postpone()
}
