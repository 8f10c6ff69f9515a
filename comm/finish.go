package comm

import (
	"fmt"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
	"github.com/mpiguard/mpiguard/internal/calls/release"
)

// inProgress tells whether the outcome is yet to be taken from the library.
func (r *Request) inProgress() bool {
	state := r.state.Load()
	return state == active || state == detached && r.failure() == nil
}

// advance takes the steps, and tells whether the request is complete.
func (r *Request) advance(steps native.Steps) bool {
	if !r.inProgress() {
		return true
	}
	x := r.extras
	if x != nil && x.comparison != nil {
		if !x.comparison.Advance(steps) {
			return false
		}
		x.failure, x.comparison = x.comparison.Result(), nil
		if x.failure != nil {
			r.pending.Base.Break()
			r.explainLoss(x.failure)
			r.pending.Base.NoteFailure(x.failure)
			pin.Keep(r.pin, x.pins[0], x.pins[1]) // The collective itself may never end.
			if r.state.Load() == active {
				r.deactivate(failed)
			}
			return true
		}
	}
	n := r.native()
	if !n.Done() && !n.Advance(steps) {
		return false
	}
	r.finish(complete)
	return true
}

// finish takes the outcome of a request that the library is done with. A success gives the state next.
func (r *Request) finish(next uint32) {
	r.loan.End()
	if r.extras == nil && !r.holdsComm && !core.Checking() && r.state.Load() == active && r.own.Delivered(r.buffer()) && !r.own.Cancelled() {
		r.finishPlainly(next)
		return
	}
	var err error
	if r.state.Load() == active {
		r.copyBack()
		if r.extras != nil {
			err = r.extras.watch.End()
		}
	}
	failure := r.checkOutcome()
	if failure != nil {
		err = failure
	}
	if err != nil {
		next = failed
		if r.extras == nil {
			r.extras = new(extras)
		}
		r.extras.failure = err
		r.explainLoss(err)
		r.pending.Base.NoteFailureOf(r.pending.Call, err)
	}
	if r.state.Load() == active {
		r.deactivate(next)
	} else if next != failed || core.IsLoss(r.failure()) { // Finalize raises any other failure.
		_ = r.release()
	}
	if !r.persistent {
		r.unpin()
		r.releaseComm()
	}
	if !r.native().Cancelled() {
		call.NoteProgress()
	}
}

// finishPlainly is the fast path of finish, for a message that was sent once and has succeeded while check is off.
func (r *Request) finishPlainly(next uint32) {
	if r.own.Receives() {
		r.pin.CopyBack(r.memory, r.own.Status().Bytes)
	}
	r.pin.Release()
	r.pin, r.memory = nil, nil
	release.Store32(&r.state, next)
	call.NoteProgress()
}

// copyBack gives the program what the library has written, if that went to a copy of a short buffer.
func (r *Request) copyBack() {
	n := r.native()
	switch {
	case r.pending.Call.IsCollective():
		r.pin.CopyBack(r.extras.use.Writes.Ptr, r.extras.use.Writes.Size())
	case !n.Receives() || n.Cancelled():
	case n.Failed(): // The status need not say how much has arrived.
		r.pin.CopyBack(r.memory, r.pending.Bytes())
	default:
		r.pin.CopyBack(r.memory, min(n.Status().Bytes, r.pending.Bytes()))
	}
}

// checkOutcome returns the failure of a request that the library is done with, if any. After an Exscan it also gives rank 0 the identity.
func (r *Request) checkOutcome() error {
	n := r.native()
	switch {
	case !core.Checking() && !r.pending.Call.IsCollective() && n.Delivered(r.buffer()):
		return nil
	case r.pending.Call.IsCollective() && !n.Failed():
		op := r.extras.identityOf
		if op != 0 {
			op.FillIdentity(r.extras.use.Writes)
		}
		return r.checkNotRevoked()
	case !n.Receives() || n.Cancelled() || r.pending.Call.Peer() == ProcNull:
		return n.Err()
	default:
		_, err := checkReceived(r.pending.Base, r.buffer(), n.Status(), n.Err())
		return err
	}
}

// status describes the last round of a request that is not in progress.
func (r *Request) status() Status {
	n := r.native()
	switch {
	case !n.Receives():
		return Status{}
	case n.Cancelled():
		return Status{Cancelled: true}
	case r.pending.Call.Peer() == ProcNull:
		return Status{Source: ProcNull, Tag: AnyTag}
	case n.Failed() || n.Status().Bytes > r.pending.Bytes():
		return Status{Source: n.Status().Source, Tag: n.Status().Tag}
	default:
		return statusOf(n.Status(), r.pending.Type)
	}
}

// waitResult is how a request has ended.
type waitResult struct {
	status  Status
	failure error
	// unraised says that the handler is yet to hear of the failure.
	unraised bool
}

// markReported marks a request as reported, and tells whether this call is the first to do so. It is number index in a list of count.
func (r *Request) markReported(index, count int) (v waitResult, first bool) {
	defer r.acquireLock().Unlock()
	state := r.state.Load()
	if state == active {
		return v, false
	}
	v.unraised = state == failed
	if v.unraised {
		r.extras.failure = r.describeFailure(index, count)
	}
	first = v.unraised || state == complete
	if first {
		r.state.Store(inactive)
	}
	v.status, v.failure = r.status(), r.failure()
	return v, first
}

// raiseIfNew returns a result to the program, and raises its failure if the handler has not had it yet.
func (r *Request) raiseIfNew(v waitResult) (Status, error) {
	if v.unraised {
		return v.status, r.comm().object().Fail(r.pending.Call.Op().Name, v.failure)
	}
	return v.status, v.failure
}

// report returns the outcome of a complete request, the index-th of count. It
// raises a failure the first time.
func (r *Request) report(index, count int) (Status, error) {
	if r == nil {
		return emptyStatus, nil
	}
	v, _ := r.markReported(index, count)
	return r.raiseIfNew(v)
}

// describeFailure adds to the request's failure which of the list it is, and where it was made.
func (r *Request) describeFailure(index, count int) error {
	failure := core.CallError(r.pending.Call.Op().Name, r.pending.Base.Name(), r.failure())
	which := "request"
	if count > 1 {
		which = fmt.Sprintf("request %d of 0..%d", index, count-1)
	}
	failure.Err = fmt.Errorf("%s (%v, made at %s): %w", which, r.pending.Call, r.pending.Place(), failure.Err)
	return failure
}
