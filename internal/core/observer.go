package core

import (
	"cmp"

	"github.com/mpiguard/mpiguard/internal/call"
)

// Observer sees every call that gets past the gate, waits included. While there is
// none, that costs a call nothing beyond its test of the gate.
type Observer interface {
	// Begin returns the ticket that End gets. The object of a wait is that of its first request.
	Begin(b *Base, c call.Call, bytes int) (ticket uint64)
	End(ticket uint64)
	NoteTask(task int, journalled bool)
}

// NoTask is the argument of [NoteTask] for a rank that runs none.
const NoTask = -1

// NoteTask tells the observer which task of tasks.Map this rank is running, and whether a journal counts its tries.
func NoteTask(task int, journalled bool) {
	if config.Observer != nil {
		config.Observer.NoteTask(task, journalled)
	}
}

func leaveObserved(ticket uint64) {
	if config.Observer != nil {
		config.Observer.End(ticket)
	}
	leaveGate()
}

// Observed runs a call on requests, which p stands for, under the observer's eyes. A fault may be injected into it.
func Observed(op *call.Op, p *Pending, work func() error) error {
	if gate.Load()&(gateObserved|gateClosed) != gateObserved || p == nil {
		return work()
	}
	fault := p.Base.faultDue(op)
	if fault != nil && (!op.Waits || op.Drives || fault.Do != "") {
		return fault.Fire(op)
	}
	if config.Observer != nil {
		defer config.Observer.End(config.Observer.Begin(p.Base, op.With(p.Call.Peer(), p.Call.Tag()), p.Bytes()))
	}
	// As after a real failure of a wait, the requests are over.
	return cmp.Or(work(), fault.Fire(op))
}
