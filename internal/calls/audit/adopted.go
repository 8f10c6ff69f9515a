package audit

import (
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// The members of a communicator that foreign code has made do not pair up their tallies.
// But their checksums still add up to zero over the whole job if they agree.

// Each of these stands for all such communicators: one for the digests of their collectives from Go,
// and one for the outlines of all their collectives. No communicator has either.
const adoptedID, foreignID = 0, 2

var (
	adoptedChecksum atomic.Uint64
	// adoptedHaveForeignCalls says that the digests may rightly differ, and that the outlines are compared in their place.
	adoptedHaveForeignCalls atomic.Bool
)

// CloseAdopted records the account of such a communicator.
func (a *Account) CloseAdopted() {
	a.lock.Lock()
	defer a.lock.Unlock()
	adoptedChecksum.Add(a.checksum())
	a.catchUp()
	if a.seenByAll && a.theirs.Count > 0 {
		adoptedHaveForeignCalls.Store(true)
	}
	if a.Broken() {
		interpose.NoteOutOfStep()
	}
}

// SubmitForeign submits the statements for all of them. The account is the world's.
func (a *Account) SubmitForeign() {
	a.submitSum("a communicator from FromFortran", adoptedID, Shared, sample{Checksum: adoptedChecksum.Load()})
	numbers, outlines, failed := interpose.Checksums()
	trust := Exact
	if failed {
		trust = Void
	} else if interpose.HasCallerInC() {
		trust = Shared
	}
	a.submitSum("a communicator that foreign code has made", foreignID, trust, sample{1, outlines}, sample{0, numbers})
}

func (a *Account) submitSum(subject string, id uint64, trust Trust, sums ...sample) {
	mine := state{WorldRank: int32(whoami.Rank())}
	own := tally{summary{ID: id, Least: mine, Most: mine, Trust: trust, HasForeignCalls: id == adoptedID && adoptedHaveForeignCalls.Load()}, sums}
	rank, peers := a.PlaceAmongPeers()
	(&Statement{subject: subject, rank: rank, members: peers, own: own}).Submit()
}
