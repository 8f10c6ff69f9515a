package comm

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/leak"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
	"github.com/mpiguard/mpiguard/internal/calls/release"
)

// Request is a message or collective in progress. Its buffers belong to the
// library until a wait or test has reported it complete. A request that is
// dropped stays safe, and is listed at Finalize. Its failure goes, once, to the
// handler of its communicator. It is safe for concurrent use. To a wait or test,
// nil is a request that has completed, as MPI_REQUEST_NULL is.
type Request struct {
	pending core.Pending
	// state changes under the lock, and can be read without it.
	state      atomic.Uint32
	persistent bool
	// holdsComm says that the communicator has been freed, and its handle waits for this request. It needs the lock.
	holdsComm bool

	// lock covers the rest. For a request in a batch, the batch's lock does.
	lock   sync.Mutex
	loan   audit.Loan
	own    native.Request
	memory unsafe.Pointer
	pin    *pin.Pin
	// extras is nil for the commonest request: a message that is sent once and succeeds.
	extras *extras
}

// The states of a request.
const (
	uninitialized = iota
	inactive      // a wait or test has reported its outcome, or it was never started
	active        // the library is working on it
	complete      // it has succeeded, and nobody has been told
	failed        // it has failed, and nobody has been told
	detached      // it was freed while active, and may have failed since
	freed
)

type extras struct {
	failure error
	watch   *audit.Watch
	// batch has the native request, at native.
	batch  *Batch
	native *native.Request
	// mode makes a persistent message anew after a failure.
	mode native.Mode

	// The rest is a collective's.
	use        audit.Use
	pins       [2]*pin.Pin
	turn       turn
	comparison *audit.Comparison
	// identityOf is the operation whose identity this rank gets, if any.
	identityOf native.Op
	// reduction is the operation that a persistent collective has given the library.
	reduction native.Op
	restart   *restart
	// anchor is set if foreign code may free the communicator.
	anchor *native.Request
}

// turn says which collective of which object a request is. A whole hang.Position would put it in a larger size class.
type turn struct{ id, entered uint64 }

func newWithExtras(persistent bool) *Request {
	both := new(struct {
		request Request
		extras  extras
	})
	both.request.extras, both.request.persistent = &both.extras, persistent
	return &both.request
}

func (r *Request) comm() *Comm {
	if r == nil || r.pending.Base == nil {
		return nil
	}
	return core.OwnerOf[*Comm](r.pending.Base)
}

// acquireLock locks the request, and returns the lock.
func (r *Request) acquireLock() *sync.Mutex {
	if r.lock.Lock(); r.extras == nil || r.extras.batch == nil {
		return &r.lock
	}
	r.lock.Unlock()
	r.extras.batch.lock.Lock()
	return &r.extras.batch.lock
}

func (r *Request) native() *native.Request {
	if r.extras != nil && r.extras.batch != nil {
		return r.extras.native
	}
	return &r.own
}

func (r *Request) failure() error {
	if r.extras == nil {
		return nil
	}
	return r.extras.failure
}

func (r *Request) receives() bool { return r.pending.Call.Op().Role == call.Receives }

// buffer is a message's.
func (r *Request) buffer() native.Buffer {
	return native.Buffer{Ptr: r.memory, Len: r.pending.Len, Type: r.pending.Type}
}

func (r *Request) use() audit.Use {
	switch {
	case r.pending.Call.IsCollective():
		return r.extras.use
	case r.receives():
		return audit.Use{Writes: r.buffer()}
	}
	return audit.Use{Reads: r.buffer()}
}

// register takes the outcome of the call that has made the native request.
func (r *Request) register(err error) error {
	switch {
	case err != nil:
		r.unpin()
		if r.extras != nil && r.extras.comparison != nil {
			r.extras.comparison.Abandon()
			r.pending.Base.HoldHandle() // The comparison may never end.
			r.pending.Base.Break()      // The other ranks have counted it.
		} else {
			r.releaseComm()
		}
		return err
	case r.persistent:
		r.state.Store(inactive)
	default:
		r.activate()
	}
	core.List((*tracked)(r))
	return nil
}

func (r *Request) activate() {
	if core.Checking() {
		r.use().Claim()
	}
	if audit.Lending {
		r.loan.Begin(r.use())
	}
	release.Store32(&r.state, active)
}

// deactivate moves an active request on.
func (r *Request) deactivate(next uint32) {
	if r.loan.End(); core.Checking() {
		r.use().Release()
	}
	release.Store32(&r.state, next)
}

// unpin lets go of the buffers, which the list of requests would otherwise keep alive.
func (r *Request) unpin() {
	r.pin.Release()
	r.pin, r.memory = nil, nil
	if x := r.extras; x != nil {
		x.pins[0].Release()
		x.pins[1].Release()
		x.pins, x.use, x.watch = [2]*pin.Pin{}, audit.Use{}, nil
	}
}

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
	if x := r.extras; x != nil && x.comparison != nil {
		if !x.comparison.Advance(steps) {
			return false
		}
		if x.failure, x.comparison = x.comparison.Result(), nil; x.failure != nil {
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
	if n := r.native(); !n.Done() && !n.Advance(steps) {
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
	if failure := r.examine(); failure != nil {
		err = failure
	}
	if err != nil {
		if next = failed; r.extras == nil {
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

// finishPlainly is what is left of finish for the commonest request.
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
	switch n := r.native(); {
	case r.pending.Call.IsCollective():
		r.pin.CopyBack(r.extras.use.Writes.Ptr, r.extras.use.Writes.Size())
	case !n.Receives() || n.Cancelled():
	case n.Failed(): // The status need not say how much has arrived.
		r.pin.CopyBack(r.memory, r.pending.Bytes())
	default:
		r.pin.CopyBack(r.memory, min(n.Status().Bytes, r.pending.Bytes()))
	}
}

func (r *Request) examine() error {
	switch n := r.native(); {
	case !core.Checking() && !r.pending.Call.IsCollective() && n.Delivered(r.buffer()):
		return nil
	case r.pending.Call.IsCollective() && !n.Failed():
		if op := r.extras.identityOf; op != 0 {
			op.FillIdentity(r.extras.use.Writes)
		}
		return r.checkNotRevoked()
	case !n.Receives() || n.Cancelled() || r.pending.Call.Peer() == ProcNull:
		return n.Err()
	default:
		_, err := examine(r.pending.Base, r.buffer(), n.Status(), n.Err())
		return err
	}
}

// status describes the last round of a request that is not in progress.
func (r *Request) status() Status {
	switch n := r.native(); {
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

var opCancel = call.Define("Cancel", call.Local)

// Cancel withdraws a receive, unless its message comes first: the Status of a
// wait tells which. Sends and collectives cannot be cancelled. Local; MPI_Cancel.
func (r *Request) Cancel() error {
	return r.do(opCancel, func() error {
		switch {
		case r.advance(native.Test):
			return nil
		case !r.receives():
			return core.Refuse(errhandler.ErrUnsupportedOperation, "only a receive can be cancelled, and this is %v", r.pending.Call)
		}
		return r.cancel()
	})
}

func (r *Request) cancel() error {
	if r.native().Cancelled() {
		return nil
	}
	err := r.native().Cancel()
	r.advance(native.Test)
	return err
}

// checkUsable refuses a request that is not nil, and takes no call.
func (r *Request) checkUsable() error {
	switch r.state.Load() {
	case uninitialized:
		return errNoRequest()
	case detached, freed:
		return core.Refuse(errhandler.ErrFreed, "the request was freed earlier")
	}
	return nil
}

func errNoRequest() error {
	return core.Refuse(errhandler.ErrRequest, "the request is nil, or was not made by this library")
}

// do runs work under the request's lock, and raises its failure.
func (r *Request) do(op *call.Op, work func() error) error {
	if r.comm() == nil {
		return family.Fail(op.Name, "", errNoRequest())
	}
	err := core.Observed(op, &r.pending, func() error {
		return core.UseMPI(func() error {
			defer r.acquireLock().Unlock()
			if err := r.checkUsable(); err != nil {
				return err
			}
			return work()
		})
	})
	if err == nil || (op == opCancel || op == opRequestFree) && r.endedByFinalize(err) {
		return nil
	}
	return r.comm().object().Fail(op.Name, err)
}

// endedByFinalize tells whether err only comes from a listener that Finalize has woken, and that is tidying up.
func (r *Request) endedByFinalize(err error) bool {
	return errors.Is(err, errhandler.ErrNotRunning) && leak.Ended((*tracked)(r))
}
