package audit

import (
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// The members of a communicator that foreign code has made do not pair up their tallies.
// But their checksums still add up to zero over the whole job if they agree.

// Each of these stands for all such communicators: one for the digests of their collectives from Go,
// and one for the outlines of all their collectives. No communicator has either.
const adoptedID, foreignID = 0, 2

// CloseAdopted records the account of a communicator that foreign code has made.
func (a *Account) CloseAdopted(auditor *Auditor) {
	a.lock.Lock()
	defer a.lock.Unlock()
	auditor.adoptedChecksum.Add(a.checksum())
	a.catchUp()
	if a.seenByAll && a.theirs.Count > 0 {
		auditor.adoptedHaveForeignCalls.Store(true)
	}
	if a.Broken() {
		interpose.NoteOutOfStep()
	}
}

// SubmitForeign submits the statements for all communicators that foreign code has made. The account is the world's.
func (a *Account) SubmitForeign(auditor *Auditor) {
	a.submitSum(auditor, "a communicator from FromFortran", adoptedID, Shared, sample{Checksum: auditor.adoptedChecksum.Load()})
	numbers, outlines, failed := interpose.Checksums()
	trust := Exact
	if failed {
		trust = Void
	} else if interpose.HasCallerInC() {
		trust = Shared
	}
	a.submitSum(auditor, "a communicator that foreign code has made", foreignID, trust, sample{1, outlines}, sample{0, numbers})
}

func (a *Account) submitSum(auditor *Auditor, subject string, id uint64, trust Trust, sums ...sample) {
	mine := state{WorldRank: int32(whoami.Rank())}
	own := tally{summary{ID: id, Least: mine, Most: mine, Trust: trust, HasForeignCalls: id == adoptedID && auditor.adoptedHaveForeignCalls.Load()}, sums}
	rank, peers := a.PlaceAmongPeers()
	auditor.Submit(&Statement{subject: subject, rank: rank, members: peers, own: own})
}
