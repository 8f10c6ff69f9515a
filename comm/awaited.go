package comm

import (
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// This file tells the flight recorder whom a wait is for, and how much a call has moved.

// noteAwaited runs after each step of a wait for all the requests or for any. It tells the recorder which
// request holds the wait up, and returns that request, which the next step passes in as last.
func noteAwaited(reqs []*Request, all, done bool, last *Request) (open *Request) {
	if done {
		if last != nil && last.pending.Call.Peer() == AnySource && !last.isActive() {
			last.noteSource()
		}
		return last
	}
	for _, r := range reqs {
		switch {
		case !r.isActive():
		case open == nil:
			open = r
		case r.pending.Call.Peer() != open.pending.Call.Peer(): // Any of several ranks could end the wait.
			open.pending.Base.NoteAwaited(opIrecv.With(AnySource, AnyTag))
			return nil
		}
		if open != nil && all {
			break
		}
	}
	if open != nil && open != last {
		open.pending.Base.NoteAwaited(open.pending.Call)
	}
	return open
}

func (r *Request) noteSource() {
	defer r.acquireLock().Unlock()
	r.pending.Base.NoteReceived(r.pending.Call, r.native().Status().Source)
}

// noteReceived tells the recorder the sender and the true size of a message for which a blocking receive had so much room.
func noteReceived(b *core.Base, what call.Call, got native.Status, room int) {
	if got.Bytes != room {
		core.NoteBytes(got.Bytes)
	}
	b.NoteReceived(what, got.Source)
}
