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

// extras holds what only a failed, persistent, watched or collective request needs, which keeps the commonest one small.
type extras struct {
	failure error
	watch   *audit.Watch
	// In a batch, the native request lies in the batch's array, where native points.
	batch  *Batch
	native *native.Request
	// mode is kept so that a persistent message can be made anew after a failure.
	mode native.Mode

	// The remaining fields are for collectives only.
	use        audit.Use
	pins       [2]*pin.Pin
	position   position
	comparison *audit.Comparison
	// identityOf is the operation whose identity this rank gets, if any.
	identityOf native.Op
	// reduction is the operation that a persistent collective has given the library.
	reduction native.Op
	emulation *emulation
	// anchor is set if foreign code may free the communicator.
	anchor *native.Request
}

// position says which collective of which object a request is. A whole hang.Position would put the request in a larger size class of the allocator.
type position struct{ id, entered uint64 }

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

// acquireLock takes the lock that covers the request, which may be its batch's, and returns it.
func (r *Request) acquireLock() *sync.Mutex {
	r.lock.Lock()
	if r.extras == nil || r.extras.batch == nil {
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

// buffer returns the buffer of a message. A collective has its buffers in extras.use.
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

// register lists a new request for hang reports and Finalize. If err says that the library has refused it, it lets go of the buffers instead.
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

// deactivate gives the buffers of an active request back to the program, and sets the state next.
func (r *Request) deactivate(next uint32) {
	r.loan.End()
	if core.Checking() {
		r.use().Release()
	}
	release.Store32(&r.state, next)
}

// unpin lets go of the buffers, which the list of requests would otherwise keep alive.
func (r *Request) unpin() {
	r.pin.Release()
	r.pin, r.memory = nil, nil
	x := r.extras
	if x != nil {
		x.pins[0].Release()
		x.pins[1].Release()
		x.pins, x.use, x.watch = [2]*pin.Pin{}, audit.Use{}, nil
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

// checkUsable refuses a request that has been freed, or that was not made by this library. The request must not be nil.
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

// endedByFinalize tells whether err only says that Finalize has ended the request. A goroutine that was waiting for it then cleans up, which is no mistake.
func (r *Request) endedByFinalize(err error) bool {
	return errors.Is(err, errhandler.ErrNotRunning) && leak.Ended((*tracked)(r))
}
