package comm

import (
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Request is a message or collective in progress. Its buffers belong to the
// library until a wait or test has reported it complete. A request that is
// dropped stays safe, and is listed at Finalize. Its failure goes, once, to the
// handler of its communicator. It is safe for concurrent use.
type Request struct {
	comm    *Comm
	pending core.Pending
	mode    native.Mode
	freed   atomic.Bool
	// guard is lock, or the batch's. It covers the fields below.
	guard atomic.Pointer[guard]
	lock  guard

	// native is own, or a place in the batch's array.
	native     *native.Request
	own        native.Request
	comparison *audit.Comparison
	persistent bool
	active     bool
	cancelling bool

	// reported says that a wait or test has returned the outcome.
	reported bool
	status   Status
	failure  error
}

// guard is the lock of a request, or of all the requests of a batch.
type guard struct {
	sync.Mutex
	// behind is the batch, if it has run rounds that its requests have not been told of.
	behind *Batch
}

func (r *Request) hold() *guard {
	for {
		g := r.guard.Load()
		if g.Lock(); r.guard.Load() == g {
			g.catchUp()
			return g
		}
		g.Unlock()
	}
}

// begin comes just before the library starts on the request.
func (r *Request) begin() error {
	if p := &r.pending; core.Checking() {
		if err := p.Use.Check(); err != nil {
			return err
		}
		if p.Use.Claim(); p.Call.Op().Role == call.Sends {
			label(p.Base, p.Use.Reads, p.Call.Peer(), p.Call.Tag())
		}
	}
	r.active, r.reported, r.cancelling = true, false, false
	return nil
}

// end undoes begin.
func (r *Request) end() {
	if r.active && core.Checking() {
		r.pending.Use.Release()
	}
	r.active = false
}

// advance takes the steps, and tells whether the request is complete.
func (r *Request) advance(steps native.Steps) bool {
	if r.active && r.comparison != nil {
		if !r.comparison.Request.Advance(steps) {
			return false
		}
		if r.failure, r.comparison = r.comparison.Verdict(), nil; r.failure != nil {
			// The collective itself may never end, so its buffers stay pinned.
			r.pending.Base.Break()
			r.pending.Base.NoteFailure(r.failure)
			r.end()
		}
	}
	if r.active && (r.native.Done() || r.native.Advance(steps)) {
		r.complete()
	}
	return !r.active
}

func (r *Request) complete() {
	got, err := r.native.Outcome()
	switch r.status = (Status{}); {
	case !r.receives():
	case r.native.Cancelled():
		r.status.Cancelled = true
	case r.pending.Call.Peer() == ProcNull:
		r.status = Status{Source: ProcNull, Tag: AnyTag}
	default:
		err = r.status.accept(r.pending.Base, r.pending.Use.Writes, got, err)
	}
	if r.failure = err; err != nil {
		r.pending.Base.NoteFailure(err)
	}
	if r.end(); !r.persistent {
		r.pending.Release()
	}
	call.NoteProgress()
}

// Cancel withdraws a receive, unless its message comes first: the Status of a
// wait tells which. Sends and collectives cannot be cancelled. Local; MPI_Cancel.
func (r *Request) Cancel() error {
	return r.do("Cancel", func() error {
		switch {
		case r.advance(native.Test), r.cancelling:
			return nil
		case !r.receives():
			return core.Refuse(errhandler.ErrUnsupportedOperation, "only a receive can be cancelled, and this is %v", r.pending.Call)
		}
		r.cancelling = true
		err := r.native.Cancel()
		r.advance(native.Test)
		return err
	})
}

// do runs work under the request's lock, and raises its failure.
func (r *Request) do(op string, work func() error) error {
	if r == nil || r.comm == nil {
		return family.Fail(op, "", core.Refuse(errhandler.ErrRequest, "the request is nil, or was not made by this library"))
	}
	err := core.UseMPI(func() error {
		defer r.hold().Unlock()
		if r.freed.Load() {
			return errRequestFreed()
		}
		return work()
	})
	if err != nil {
		return r.comm.object().Fail(op, err)
	}
	return nil
}

func errRequestFreed() error {
	return core.Refuse(errhandler.ErrFreed, "the request was freed earlier")
}

// tracked is a request as hang reports and Finalize see it.
type tracked Request

func (t *tracked) InFlight(ask bool) bool {
	r := (*Request)(t)
	defer r.hold().Unlock()
	if ask && r.active && !r.native.Done() {
		_ = core.UseMPI(func() error { r.native.Advance(native.Test); return nil })
	}
	return r.active && !r.native.Done()
}

func (t *tracked) Abandon() {
	r := (*Request)(t)
	defer r.hold().Unlock()
	if r.pending.Call.IsCollective() {
		return // MPI has no way to give one up.
	}
	if r.active && !r.native.Done() && !r.native.Advance(native.Test) && r.receives() && !r.cancelling {
		_ = r.native.Cancel()
		r.native.Advance(native.Test)
	}
	_ = r.native.Free()
}
