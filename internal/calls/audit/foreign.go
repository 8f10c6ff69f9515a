package audit

import (
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// Foreign code in this process may make collectives on the object too. The wrappers count and sum those, and
// the account takes them in before its own next one, so that both kinds are numbered in one sequence.

// Share links the account to what the wrappers know of its object, which may have had collectives already.
func (a *Account) Share(o interpose.Object) {
	if o.Held() {
		a.shared, a.ours, a.seenByAll = o, o.Ours(), o.Compared()
		a.entered = a.ours.Count
	}
}

// ShareScope has the copies that foreign code makes of the object join its scope.
func (a *Account) ShareScope() {
	if a.shared.Held() && a.Scope != nil {
		a.shared.SetScope(a.Scope.Number())
	}
}

// StopSharing follows the end of the object. The account keeps all that it has.
func (a *Account) StopSharing() {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.shared.Held() {
		a.catchUp()
		a.shared.Release()
		a.shared = interpose.Object{}
	}
}

// catchUp needs the lock.
func (a *Account) catchUp() {
	if a.shared.Held() && a.shared.Made() != a.theirs.Count {
		a.theirs = a.shared.Theirs()
		a.entered = a.ours.Count + a.theirs.Count
		a.history.add(a.entered, a.checksum())
	}
}

// SeenByAll tells whether all members have the wrappers, which count foreign collectives and give them our own operations for integers.
func (a *Account) SeenByAll() bool { return a.seenByAll }

// FromGo counts the collectives from Go that have passed our checks.
func (a *Account) FromGo() uint64 { return a.ours.Count }

// FromForeign counts those of foreign code, with one in progress. Any goroutine may call it.
func (a *Account) FromForeign() uint64 {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.shared.Held() {
		return a.shared.Entered()
	}
	return a.theirs.Count
}

// CommonID is the ID by which hang reports know the object in both languages. Any goroutine may call it.
func (a *Account) CommonID() uint64 {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.shared.Held() && !a.Agreed() {
		return a.shared.ID()
	}
	return a.ID
}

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
