package mpi

import (
	"os"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// Event is something that happened outside any call. Unhandled, it aborts the
// job, except for USR1, which prints a status, and USR2, XCPU and ALRM, which do nothing.
type Event struct {
	Kind EventKind
	// Source is the world rank that called Notify, got the signal, or died.
	Source int
	// Signal is nil unless Kind is Signaled.
	Signal os.Signal
	// Err is never nil. From Notify, it has the class and text of the sender's error.
	Err error
}

// EventKind says where an event came from.
type EventKind int

// The kinds of event.
const (
	Notified EventKind = iota + 1 // a rank called [Notify]
	Signaled                      // this rank got INT, TERM, HUP, USR1, USR2, XCPU or ALRM
	Died                          // ULFM found a rank dead
)

// Action is an event handler's answer.
type Action int

// The answers.
const (
	Pass     Action = iota // ask the next handler, and at last the default
	Handled                // nothing more happens
	Stop                   // cancel Run's context, with the event's error as its cause
	WindDown               // like Stop, but the context lives on: only [WindingDown] tells
)

// This compiles only while the numbers are those of package event.
var _, _ = [1]bool{Died - EventKind(event.Died): true}, [1]bool{WindDown - Action(event.WindDown): true}

// OnEvent adds a handler, which is asked before the older ones. Handlers run one
// at a time on an ordinary goroutine, and may call MPI. A panic in one aborts
// the job. Add it before [Init] or [Run] to miss no event from a faster rank. Local; no MPI call.
func OnEvent(fn func(Event) Action) (remove func()) {
	if fn == nil {
		return func() {}
	}
	return event.On(func(e event.Event) event.Action {
		return event.Action(fn(Event{EventKind(e.Kind), e.Source, e.Signal, e.Err}))
	})
}

var opNotify = call.Define("Notify", call.Local)

// Notify raises an event on every peer, this rank included, wherever they are.
// It arrives even if this rank goes straight on to Finalize. Notify waits only
// while handlers are thousands of events behind. Its own failure goes to the
// world's handler. Not collective; MPI has no such call.
func Notify(err error) error {
	refusal := core.ObjectOf(world).Do(opNotify.Plain(), func(b *core.Base) error {
		switch {
		case err == nil:
			return core.Refuse(errhandler.ErrArg, "the error is nil")
		case !peer.Running() && b.Size > 1:
			return core.Refuse(errhandler.ErrUnsupportedOperation, "it needs %s, and the setting peers must not be off", native.ThreadMultiple)
		}
		return nil
	})
	if refusal == nil {
		event.Notify(err)
	}
	return refusal
}

var opWindingDown = call.Define("WindingDown", call.Collective)

// WindingDown tells whether a handler on any rank of c has answered [WindDown] or
// [Stop]. An event reaches the ranks at different moments, but this turns true on
// all of them at the same call, and stays so. Collective; one small MPI_Iallreduce.
func WindingDown(c *comm.Comm) (bool, error) {
	var asked bool
	err := core.ObjectOf(c).Do(opWindingDown.Plain(), func(b *core.Base) (err error) {
		if err = b.AnnounceOwn(&audit.Signature{Op: opWindingDown}); err == nil {
			asked, err = native.Any(b.Handle, event.WindingDown())
		}
		return err
	})
	if asked {
		event.AcknowledgeWindDown()
	}
	return asked, err
}

// Interrupted tells whether this rank has had INT, TERM or HUP since the last
// call. It costs one load. The signal is still an event, which needs a handler
// to keep the job alive. Local; no MPI call.
func Interrupted() bool { return event.Interrupted() }
