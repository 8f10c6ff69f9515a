package audit

import (
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// longQueue is how many pending receives a type note may have to pass in the library's list.
const longQueue = 128

// typeNoteWords is a typeNote as it travels: its fields apart from the source, and the type's hash.
type typeNoteWords [5]uint64

// typeNoteReceive is posted before its type note comes.
type typeNoteReceive struct {
	request native.Request
	words   *typeNoteWords
	held    *pin.Pin
}

// ExpectTypeNote comes just before a receive is posted. Where the library has one list of receives, a type note
// that has none would pass them all, and n pending receives would cost n² steps.
func ExpectTypeNote() {
	if !comparing || !native.HasOneReceiveList() {
		return
	}
	auditor := current.Load()
	n, pending := &auditor.typeNotes, auditor.claims.pendingWrites()
	n.Lock()
	defer n.Unlock()
	if pending < longQueue || len(n.inbox) >= pending {
		return
	}
	r := typeNoteReceive{words: new(typeNoteWords)}
	buf := native.BufferOf(r.words[:])
	r.held = buf.Pin()
	if r.request.Post(n.private, native.Receiving, buf, native.AnySource, typeNoteTag) != nil {
		r.held.Release() // The type note will wait like any other.
		return
	}
	n.inbox = append(n.inbox, r)
}

// receive keeps all type notes that have come from source, and maybe others.
// In this file, ranks are those of the private communicator.
func (n *typeNotes) receive(source int) {
	for len(n.inbox) > 0 && n.inbox[0].request.Advance(native.Test) {
		r := n.inbox[0]
		n.inbox[0], n.inbox = typeNoteReceive{}, n.inbox[1:]
		r.held.Release()
		if !r.request.Failed() {
			n.keepWords(r.words, r.request.Status().Source)
		}
	}
	for {
		status, found, _ := native.Iprobe(n.private, source, typeNoteTag)
		if !found {
			return
		}
		var words typeNoteWords
		if _, err := native.Recv(n.private, native.BufferOf(words[:]), status.Source, typeNoteTag); err != nil {
			return
		}
		n.keepWords(&words, status.Source)
	}
}

func (n *typeNotes) keepWords(w *typeNoteWords, source int) {
	n.keep(typeNote{w[0], w[1], w[2], w[3], peerlist.Peers().Rank(source)}, uint32(w[4]))
}

// close checks the receives whose type note was late, and leaves no message or request behind for MPI_Finalize to warn about.
func (n *typeNotes) close() {
	n.Lock()
	defer n.Unlock()
	for _, r := range n.inbox {
		_ = r.request.Cancel() // It is too late for one that has its type note.
		_ = r.request.Wait()
		r.held.Release()
		if !r.request.Failed() && !r.request.Cancelled() {
			n.keepWords(r.words, r.request.Status().Source)
		}
	}
	n.inbox = nil
	n.receive(native.AnySource)
	n.reportLate()
	n.types, n.unverified = nil, nil
}
