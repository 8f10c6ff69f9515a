// Package audit finds ranks that disagree: always by a digest of each
// communicator's collectives, and with check=on call by call.
package audit

import (
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// Our tags on the private communicator.
const (
	tallyTag = peer.Tag + 1 + iota
	typeNoteTag
)

// Auditor is all that one job compares between ranks and between requests.
type Auditor struct {
	collectives comparisons
	typeNotes   typeNotes
	claims      claims
	// adoptedChecksum adds up the checksums of the communicators that foreign code has made.
	adoptedChecksum atomic.Uint64
	// adoptedHaveForeignCalls says that their digests may rightly differ, and that the outlines are compared in their place.
	adoptedHaveForeignCalls atomic.Bool
	lagWarning              sync.Once
}

var (
	// current serves the checks of single calls, which come only after Init.
	current atomic.Pointer[Auditor]
	// comparing is a word of its own because every short call tests it. It is written before the gate opens.
	comparing bool
)

// New makes the job's auditor, whose messages go on the peers' private communicator. With peers=off
// that is zero, and only this rank's own buffers are checked.
func New(private native.Handle, compareCalls bool) *Auditor {
	a := &Auditor{
		collectives: comparisons{private: private, entries: map[uint64]*entry{}, unconfirmed: map[uint64]*entry{}, interim: map[uint64]map[uint64]tallies{}},
		typeNotes:   typeNotes{private: private},
	}
	current.Store(a)
	comparing = compareCalls
	return a
}

// Comparing tells whether each call is compared with the other ranks'.
func Comparing() bool { return comparing }
