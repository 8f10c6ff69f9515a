package comm

import (
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

var opRequestFree = call.Define("Free", call.Local)

// Free ends a request. A send that is in progress goes on, and keeps its buffer
// until its message is received. Any other request must have been waited for. One
// that is not persistent needs no Free. Local; MPI_Request_free.
func (r *Request) Free() error {
	var inProgress bool
	err := r.do(opRequestFree, func() error {
		state := r.state.Load()
		switch {
		case state == active && (r.pending.Call.Op().Role == call.Sends || r.pending.Base.Lost() || r.revokedSinceFree()):
			inProgress = true
			r.withdraw()
			r.deactivate(detached) // The program learns by other means when the buffer is free again.
		case state == active, state == failed && !core.IsLoss(r.failure()):
			return r.errNotWaitedFor()
		case !r.native().Done(): // A collective that the ranks disagree on may never end.
			r.state.Store(freed)
		default:
			return r.release()
		}
		return nil
	})
	if inProgress {
		r.detach()
	}
	return err
}

// withdraw waits for the last writes into the buffers of a request whose communicator has lost a rank, or is revoked.
func (r *Request) withdraw() {
	if r.inProgress() && r.pending.Call.Op().Role != call.Sends {
		r.native().Withdraw()
	}
}

// release lets go of a request that the library is done with.
func (r *Request) release() error {
	r.state.Store(freed)
	r.unpin()
	if r.extras != nil {
		r.extras.emulation.end()
	}
	if r.persistent && r.pending.Call.IsCollective() {
		core.SubmitRounds(&r.pending, hang.Position{ID: r.extras.position.id, Entered: r.extras.position.entered})
	}
	defer r.releaseComm()
	return r.native().Free()
}

// detachedSends holds the detached requests, oldest first.
var detachedSends struct {
	sync.Mutex
	requests []*Request
	// testDue says that a timer will test them all.
	testDue bool
}

// detachedPoll bounds how long a detached send that has finished keeps its buffer.
const detachedPoll = 20 * time.Millisecond

// detach adds a freed send to detachedSends. It tests two old ones for each new one, so at most half of the list has finished.
func (r *Request) detach() {
	detachedSends.Lock()
	defer detachedSends.Unlock()
	detachedSends.requests = append(detachedSends.requests, r)
	testDetached(2)
}

// testDetached tests so many of the oldest, and sets a timer for the rest. The caller must hold the lock of detachedSends.
func testDetached(count int) {
	err := core.UseMPI(func() error {
		for range min(count, len(detachedSends.requests)) {
			oldest := detachedSends.requests[0]
			detachedSends.requests[0], detachedSends.requests = nil, detachedSends.requests[1:]
			if !oldest.lockAndAdvance(native.Test) {
				detachedSends.requests = append(detachedSends.requests, oldest)
			}
		}
		return nil
	})
	switch {
	case len(detachedSends.requests) == 0:
		detachedSends.requests = nil
	case err == nil && !detachedSends.testDue && !core.Serial(): // A serial program's own call would be refused during the test.
		detachedSends.testDue = true
		// A long list waits longer, so that testing it takes a small share of the time.
		time.AfterFunc(detachedPoll+time.Duration(len(detachedSends.requests))*20*time.Microsecond, testAllDetached)
	}
}

func testAllDetached() {
	detachedSends.Lock()
	defer detachedSends.Unlock()
	detachedSends.testDue = false
	testDetached(len(detachedSends.requests))
}
