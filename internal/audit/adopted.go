package audit

import (
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/report"
)

// The members of a communicator that foreign code has made share no ID for it, so they cannot pair up
// their tallies. But their checksums still add up to zero over the whole job if they agree.

// adoptedID stands for all such communicators. No other has it.
const adoptedID = 0

var adoptedChecksum atomic.Uint64

// CloseAdopted books the account of such a communicator.
func (a *Account) CloseAdopted() {
	a.lock.Lock()
	defer a.lock.Unlock()
	adoptedChecksum.Add(a.checksum())
}

// AdoptedStatement returns the statement for all of them. The account is the world's.
func (a *Account) AdoptedStatement() *Statement {
	mine := state{WorldRank: int32(report.Rank())}
	own := tally{summary{ID: adoptedID, Least: mine, Most: mine, Trust: Shared}, []sample{{Checksum: adoptedChecksum.Load()}}}
	rank, peers := a.PlaceAmongPeers()
	return &Statement{subject: "a communicator from FromFortran", rank: rank, members: peers, own: own}
}
