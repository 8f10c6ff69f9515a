package audit

import (
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peerlist"
	"github.com/mpiguard/mpiguard/internal/pin"
)

// longQueue is how many pending receives a label may have to pass in the library's list.
const longQueue = 128

// labelWords is a label as it travels: the fields of label but its source, and the type's hash.
type labelWords [5]uint64

// labelReceive is posted before its label comes.
type labelReceive struct {
	request native.Request
	words   *labelWords
	held    *pin.Pin
}

// inbox holds them in the order in which they complete. The lock of labels guards it.
var inbox []labelReceive

// ExpectLabel comes just before a receive is posted. Where the library has one list of receives, a label
// that has none would pass them all, and n pending receives would cost n² steps.
func ExpectLabel() {
	if !comparing || !native.HasOneReceiveList() {
		return
	}
	pending := pendingWrites()
	labels.Lock()
	defer labels.Unlock()
	if pending < longQueue || len(inbox) >= pending {
		return
	}
	r := labelReceive{words: new(labelWords)}
	buf := native.BufferOf(r.words[:])
	r.held = buf.Pin()
	if r.request.Post(private, native.Receiving, buf, native.AnySource, labelTag) != nil {
		r.held.Release() // The label will wait like any other.
		return
	}
	inbox = append(inbox, r)
}

// receiveLabels keeps all labels that have come from source, and maybe others. In this file, ranks are those of the private communicator.
func receiveLabels(source int) {
	for len(inbox) > 0 && inbox[0].request.Advance(native.Test) {
		r := inbox[0]
		inbox[0], inbox = labelReceive{}, inbox[1:]
		if r.held.Release(); !r.request.Failed() {
			r.words.keep(r.request.Status().Source)
		}
	}
	for {
		var words labelWords
		from, received := receiveWaiting(words[:], source, labelTag)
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

func (w *labelWords) keep(source int) {
	keepLabel(label{w[0], w[1], w[2], w[3], peerlist.Peers().Rank(source)}, uint32(w[4]))
}

// closeLabels checks the receives whose label was late, and leaves no message or request behind for MPI_Finalize to warn about.
func closeLabels() {
	labels.Lock()
	defer labels.Unlock()
	for _, r := range inbox {
		_ = r.request.Cancel() // It is too late for one that has its label.
		_ = r.request.Wait()
		r.held.Release()
		if !r.request.Failed() && !r.request.Cancelled() {
			r.words.keep(r.request.Status().Source)
		}
	}
	inbox = nil
	receiveLabels(native.AnySource)
	reportUnlabelled()
	labels.types, labels.unlabelled = nil, nil
}
