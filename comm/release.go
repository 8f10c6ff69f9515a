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
		switch state := r.state.Load(); {
		case state == active && (r.pending.Call.Op().Role == call.Sends || r.pending.Base.Lost() || r.revokedSinceFree()):
			inProgress = true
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

// release lets go of a request that the library is done with.
func (r *Request) release() error {
	r.state.Store(freed)
	r.unpin()
	if r.extras != nil {
		r.extras.restart.end()
	}
	if r.persistent && r.pending.Call.IsCollective() {
		core.SubmitRounds(&r.pending, hang.Position{ID: r.extras.turn.id, Entered: r.extras.turn.entered})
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

// detach tests two requests for each one added, which keeps the list within twice the incomplete ones.
func (r *Request) detach() {
	detachedSends.Lock()
	defer detachedSends.Unlock()
	detachedSends.requests = append(detachedSends.requests, r)
	testDetached(2)
}

// testDetached tests so many of the oldest, and leaves the rest to a timer. It needs the lock.
func testDetached(count int) {
	err := core.UseMPI(func() error {
		for range min(count, len(detachedSends.requests)) {
			oldest := detachedSends.requests[0]
			detachedSends.requests[0], detachedSends.requests = nil, detachedSends.requests[1:]
			if !oldest.step(native.Test) {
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

// tracked is a request as hang reports and Finalize see it.
type tracked Request

func (t *tracked) Describe() *core.Pending { return &t.pending }

func (t *tracked) Freed() bool { return t.state.Load() >= detached }

func (t *tracked) Over() bool {
	state := t.state.Load()
	return state == freed || !t.persistent && (state == inactive || state == complete)
}

func (t *tracked) Turn() hang.Position {
	if !t.pending.Call.IsCollective() {
		return hang.Position{ID: t.pending.Base.ID}
	}
	defer (*Request)(t).acquireLock().Unlock()
	return hang.Position{ID: t.extras.turn.id, Entered: t.extras.turn.entered}
}

func (t *tracked) InFlight(ask bool) bool {
	r := (*Request)(t)
	defer r.acquireLock().Unlock()
	if ask && r.inProgress() && !r.native().Done() {
		_ = core.UseMPI(func() error { r.native().Advance(native.Test); return nil })
	}
	return r.inProgress() && (!r.native().Done() || r.extras != nil && r.extras.comparison != nil)
}

// arrivalLimit is how long Finalize waits for a message that it was too late to withdraw from.
const arrivalLimit = 10 * time.Second

func (t *tracked) End() error {
	r := (*Request)(t)
	lock := r.acquireLock()
	if !r.advance(native.Test) && r.receives() {
		_ = r.cancel()
		for began := time.Now(); !r.advance(native.Test|native.Spin) && time.Since(began) < arrivalLimit; {
			native.Yield()
		}
	}
	if r.state.Load() == detached && r.failure() != nil {
		r.state.Store(failed)
	}
	unheard := r.state.Load() == failed
	lock.Unlock()
	if !unheard {
		return nil
	}
	_, err := r.report(0, 1)
	return err
}

func (t *tracked) Abandon() {
	r := (*Request)(t)
	defer r.acquireLock().Unlock()
	n := r.native()
	if !n.Done() && !n.Advance(native.Test) {
		if r.pending.Call.IsCollective() {
			return // MPI has no way to give one up.
		}
		if r.receives() && !n.Cancelled() {
			_ = n.Cancel()
			n.Advance(native.Test)
		}
	}
	_ = n.Free()
	r.releaseComm()
}
