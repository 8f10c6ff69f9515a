package ulfm

import (
	"cmp"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// A spare must not wait in a call of the library, which would spin, until the function has returned on all
// ranks that have a seat. Those are the team's first ranks. They tell it by empty messages, through a tree.

var (
	opStandBy = call.Define("the spare of ulfm.Run", call.Receives).WithoutProgress()
	opCollect = call.Define("the end of ulfm.Run", call.Receives).WithoutProgress()
)

const (
	// fanIn is how many ranks tell one other. The lowest so many tell the spares.
	fanIn = 32
	// spareNap is how long a wait sleeps between its first looks.
	spareNap = 10 * time.Millisecond
)

// tellers returns the ranks whose messages a rank awaits, from first to before end.
func tellers(rank, seated int) (first, end int) {
	if rank < seated {
		first = (rank + 1) * fanIn
	}
	return min(first, seated), min(first+fanIn, seated)
}

// listeners returns the ranks that a seated one tells, likewise.
func listeners(rank, seated, size int) (first, end int) {
	if rank < fanIn {
		return seated, size
	}
	return rank/fanIn - 1, rank / fanIn
}

func (t *team) tellListeners() {
	first, end := listeners(t.base.Rank, len(t.workers), t.base.Size)
	_ = core.UseMPI(func() error {
		for rank := first; rank < end; rank++ {
			_ = native.Send(t.base.Handle, native.ScalarsOf([]byte{}), rank, 0, native.Standard) // It may be dead.
		}
		return nil
	})
}

// awaitTellers takes the messages that are still due.
func (t *team) awaitTellers(op *call.Op) error {
	for ; t.nextTeller < t.endOfTellers; t.nextTeller++ {
		if err := core.UseMPI(func() error { return t.awaitTeller(op, t.nextTeller) }); err != nil {
			return err
		}
	}
	return nil
}

// awaitTeller polls, since the libraries' own waits spin.
func (t *team) awaitTeller(op *call.Op, rank int) (err error) {
	core.KeepPolling(t.base, op.With(rank, 0), spareNap, func() (done bool) {
		message, _, failure := native.Improbe(t.base.Handle, rank, 0)
		if message != 0 {
			err = native.Mrecv(message, native.ScalarsOf([]byte{}))
			return true
		}
		err = cmp.Or(failure, t.base.CheckNotRevoked())
		return err != nil
	})
	return err
}
