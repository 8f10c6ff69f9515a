package comm

import (
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// freeAfterRequests frees the native communicator now, or leaves that to the last of its requests.
func freeAfterRequests(b *core.Base) error {
	if b.Adopted {
		return nil
	}
	b.HoldHandle()
	for _, listed := range core.RequestsOn(b) {
		if r, isOurs := listed.(*tracked); isOurs { // A grid ends its own messages before it frees their communicator.
			(*Request)(r).holdComm()
		}
	}
	return b.ReleaseHandle()
}

// holdComm keeps the handle of the freed communicator alive if the library may still use it for this request.
func (r *Request) holdComm() {
	defer r.acquireLock().Unlock()
	if !r.native().Done() || r.inProgress() || r.persistent && r.state.Load() != freed {
		r.holdsComm = true
		r.pending.Base.HoldHandle()
	}
}

// releaseComm ends that hold, once the library is done with the request for good.
func (r *Request) releaseComm() {
	x := r.extras
	if x != nil && x.anchor != nil {
		_ = x.anchor.Free()
		x.anchor = nil
	}
	if r.holdsComm {
		r.holdsComm = false
		_ = r.pending.Base.ReleaseHandle() // The communicator's Free has returned long since.
	}
}

// revokedSinceFree tells whether the request's communicator has been freed, and is revoked.
func (r *Request) revokedSinceFree() bool {
	return r.holdsComm && native.ULFM() && native.Revoked(r.pending.Base.Handle)
}

// checkNotRevoked must run after a collective, because a revocation can cut one short without an error.
func (r *Request) checkNotRevoked() error {
	if r.revokedSinceFree() {
		return core.Refuse(errhandler.ErrRevoked, "it may have been cut short")
	}
	return r.pending.Base.CheckNotRevoked()
}

// explainLoss does for a freed communicator what NoteFailure does for a live one.
func (r *Request) explainLoss(err error) {
	if r.holdsComm {
		native.ExplainLoss(r.pending.Base.Handle, err)
	}
}
