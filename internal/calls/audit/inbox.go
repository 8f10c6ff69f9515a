package audit

import (
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// longQueue is how many pending receives a type note may have to pass in the library's list.
const longQueue = 128

// typeNoteWords is a type note as it travels: the fields of type note but its source, and the type's hash.
type typeNoteWords [5]uint64

// typeNoteReceive is posted before its type note comes.
type typeNoteReceive struct {
	request native.Request
	words   *typeNoteWords
	held    *pin.Pin
}

// inbox holds them in the order in which they complete. The lock of typeNotes guards it.
var inbox []typeNoteReceive

// ExpectTypeNote comes just before a receive is posted. Where the library has one list of receives, a type note
// that has none would pass them all, and n pending receives would cost n² steps.
func ExpectTypeNote() {
	if !comparing || !native.HasOneReceiveList() {
		return
	}
	pending := pendingWrites()
	typeNotes.Lock()
	defer typeNotes.Unlock()
	if pending < longQueue || len(inbox) >= pending {
		return
	}
	r := typeNoteReceive{words: new(typeNoteWords)}
	buf := native.BufferOf(r.words[:])
	r.held = buf.Pin()
	if r.request.Post(private, native.Receiving, buf, native.AnySource, typeNoteTag) != nil {
		r.held.Release() // The type note will wait like any other.
		return
	}
	inbox = append(inbox, r)
}

// receiveTypeNotes keeps all type notes that have come from source, and maybe others. In this file, ranks are those of the private communicator.
func receiveTypeNotes(source int) {
	for len(inbox) > 0 && inbox[0].request.Advance(native.Test) {
		r := inbox[0]
		inbox[0], inbox = typeNoteReceive{}, inbox[1:]
		if r.held.Release(); !r.request.Failed() {
			r.words.keep(r.request.Status().Source)
		}
	}
	for {
		var words typeNoteWords
		from, received := receiveWaiting(words[:], source, typeNoteTag)
		if !received {
			return
		}
		words.keep(from)
	}
}

// receiveWaiting fills words with a message that has arrived, and tells whether there was one.
func receiveWaiting(words []uint64, source, tag int) (from int, received bool) {
	status, found, _ := native.Iprobe(private, source, tag)
	if !found {
		return 0, false
	}
	_, err := native.Recv(private, native.BufferOf(words), status.Source, tag)
	return status.Source, err == nil
}

func (w *typeNoteWords) keep(source int) {
	keepTypeNote(typeNote{w[0], w[1], w[2], w[3], peerlist.Peers().Rank(source)}, uint32(w[4]))
}

// closeTypeNotes checks the receives whose type note was late, and leaves no message or request behind for MPI_Finalize to warn about.
func closeTypeNotes() {
	typeNotes.Lock()
	defer typeNotes.Unlock()
	for _, r := range inbox {
		_ = r.request.Cancel() // It is too late for one that has its type note.
		_ = r.request.Wait()
		r.held.Release()
		if !r.request.Failed() && !r.request.Cancelled() {
			r.words.keep(r.request.Status().Source)
		}
	}
	inbox = nil
	receiveTypeNotes(native.AnySource)
	reportLate()
	typeNotes.types, typeNotes.unverified = nil, nil
}
