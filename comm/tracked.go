package comm

import (
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// tracked is a request as a [core.Request], for hang reports and Finalize. It is a type of its own so that those methods are not public.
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
	return hang.Position{ID: t.extras.position.id, Entered: t.extras.position.entered}
}

func (t *tracked) InFlight(ask bool) bool {
	r := (*Request)(t)
	defer r.acquireLock().Unlock()
	if ask && r.inProgress() && !r.native().Done() {
		_ = core.UseMPI(func() error { r.native().Advance(native.Test); return nil })
	}
	return r.inProgress() && (!r.native().Done() || r.extras != nil && r.extras.comparison != nil)
}

func (t *tracked) End() error {
	r := (*Request)(t)
	lock := r.acquireLock()
	if !r.advance(native.Test) && r.receives() {
		_ = r.cancel()
		r.native().AwaitArrival()
		r.advance(native.Test)
	}
	if r.state.Load() == detached && r.failure() != nil {
		r.state.Store(failed)
	}
	unreported := r.state.Load() == failed
	lock.Unlock()
	if !unreported {
		return nil
	}
	_, err := r.report(0, 1)
	return err
}

func (t *tracked) Withdraw() {
	r := (*Request)(t)
	defer r.acquireLock().Unlock()
	r.withdraw()
	r.advance(native.Test) // That lets go of the buffers.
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
