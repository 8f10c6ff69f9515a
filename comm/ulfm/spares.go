package ulfm

import (
	"cmp"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// The libraries' waits spin, so a spare must stay out of the agreement that ends an attempt until the function has returned
// on all workers. Those are the team's first ranks. They say that they are done by empty messages, through a tree.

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

// senders returns the ranks whose messages a rank awaits, from first to before end.
func senders(rank, workers int) (first, end int) {
	if rank < workers {
		first = (rank + 1) * fanIn
	}
	return min(first, workers), min(first+fanIn, workers)
}

// receivers returns the ranks to which a worker sends its message, from first to before end.
func receivers(rank, workers, size int) (first, end int) {
	if rank < fanIn {
		return workers, size
	}
	return rank/fanIn - 1, rank / fanIn
}

func (t *team) sendDone() {
	first, end := receivers(t.base.Rank, len(t.workers), t.base.Size)
	_ = core.UseMPI(func() error {
		for rank := first; rank < end; rank++ {
			_ = native.Send(t.base.Handle, native.ScalarsOf([]byte{}), rank, 0, native.Standard) // It may be dead.
		}
		return nil
	})
}

// awaitDone receives the messages that are still due.
func (t *team) awaitDone(op *call.Op) error {
	for ; t.nextSender < t.endOfSenders; t.nextSender++ {
		if err := core.UseMPI(func() error { return t.awaitDoneFrom(op, t.nextSender) }); err != nil {
			return err
		}
	}
	return nil
}

// awaitDoneFrom receives one rank's message. It sleeps between its probes, so that it uses no core.
func (t *team) awaitDoneFrom(op *call.Op, rank int) (err error) {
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
