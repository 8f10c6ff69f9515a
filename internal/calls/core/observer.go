package core

import (
	"cmp"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Observer sees every call that gets past the gate, waits included. While there is
// none, that costs a call nothing beyond its test of the gate.
type Observer interface {
	// Begin returns the ticket that End gets. A call on requests has the object of the first, which request describes. Any other call is its own request.
	Begin(b *Base, c, request call.Call, bytes int) (ticket uint64)
	End(ticket uint64)
	// These three are about the goroutine's call in progress.
	NoteBytes(bytes int)
	NoteBytesOf(op *call.Op, bytes int)
	NoteAwaited(b *Base, c call.Call, source int)

	NoteTask(task int, journalled bool)
	NoteStep(done, total int, ofTasks bool)
	NoteSaved()
}

// Observing tells whether MPI is running with an observer.
func Observing() bool {
	return gate.Load()&(gateObserved|gateClosed) == gateObserved && config.Observer != nil
}

// NoTask is the argument of [NoteTask] for a rank that runs none.
const NoTask = -1

// NoteTask tells the observer which task of tasks.Map this rank is running, and whether a journal counts its tries.
func NoteTask(task int, journalled bool) {
	if config.Observer != nil {
		config.Observer.NoteTask(task, journalled)
	}
}

// NoteStep tells the observer how far the program has come, or with ofTasks how far tasks.Map has.
func NoteStep(done, total int, ofTasks bool) {
	if Observing() {
		config.Observer.NoteStep(done, total, ofTasks)
	}
}

// NoteBytes tells the observer how many bytes the call in progress moves, which was not known at its start.
func NoteBytes(bytes int) {
	if Observing() {
		config.Observer.NoteBytes(bytes)
	}
}

// NoteBytesOf is NoteBytes for a collective of op. It does nothing if that is a part of another call.
func NoteBytesOf(op *call.Op, bytes int) {
	if Observing() {
		config.Observer.NoteBytesOf(op, bytes)
	}
}

// NoteAwaited tells the observer that the wait in progress is held up by this request, or by a message like c.
func (b *Base) NoteAwaited(c call.Call) {
	if Observing() {
		config.Observer.NoteAwaited(b, c, native.ProcNull)
	}
}

// NoteReceived tells the observer who has answered the receive c, if that is from any rank.
func (b *Base) NoteReceived(c call.Call, source int) {
	if c.Peer() == native.AnySource && Observing() {
		config.Observer.NoteAwaited(b, c, source)
	}
}

// BeginWhole shows the observer a call that takes no slot, or that is made of others. Those then count as parts of it. EndWhole must follow.
func (b *Base) BeginWhole(c call.Call) (ticket uint64) {
	if b == nil || !Observing() || Aborting() {
		return 0
	}
	return config.Observer.Begin(b, c, c, 0)
}

// EndWhole ends what BeginWhole began. An abort makes waits return, but the record must show where the rank was, so its calls stay open.
func EndWhole(ticket uint64) {
	if ticket != 0 && !Aborting() {
		config.Observer.End(ticket)
	}
}

func leaveObserved(ticket uint64) {
	EndWhole(ticket)
	leaveGate()
}

// Observed runs a call on requests, which p stands for, and shows it to the observer. A fault may be injected into it.
func Observed(op *call.Op, p *Pending, work func() error) error {
	if gate.Load()&(gateObserved|gateClosed) != gateObserved || p == nil {
		return work()
	}
	fault := p.Base.faultDue(op)
	if fault != nil && (!op.Waits || op.Drives || fault.Do != "") {
		return fault.Fire(op)
	}
	if config.Observer != nil && !Aborting() {
		bytes := 0 // A request's bytes count where it is posted or started.
		if op.Drives && op.Waits {
			bytes = p.Bytes()
		}
		defer EndWhole(config.Observer.Begin(p.Base, op.With(p.Call.Peer(), p.Call.Tag()), p.Call, bytes))
	}
	// As after a real failure of a wait, the requests are over.
	return cmp.Or(work(), fault.Fire(op))
}
