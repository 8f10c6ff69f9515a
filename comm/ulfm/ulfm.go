// Package ulfm lets a job survive the death of ranks, through the User-Level
// Failure Mitigation of Open MPI 5 (mpirun --with-ft ulfm). Most programs need
// only [Run].
//
// Elsewhere the same program builds and runs: [Available] is false, Run runs its
// function once, and the other calls are ErrUnsupportedOperation.
package ulfm

import (
	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/ulfmscope"
)

var (
	opRevoke = call.Define("Revoke", call.Local)
	opFailed = call.Define("Failed", call.Local)
	opShrink = call.Define("Shrink", call.Collective)
	opAgree  = call.Define("ulfm.Agree", call.Collective)
)

// Available tells whether the library has ULFM and the launcher has switched it on. Local; no MPI call.
func Available() bool { return native.ULFM() }

func do(c *comm.Comm, op *call.Op, work func(*core.Base) error) error {
	return core.ObjectOf(c).Do(op.Plain(), func(b *core.Base) error {
		if !Available() {
			return core.Refuse(errhandler.ErrUnsupportedOperation, "it needs Open MPI 5, started by mpirun --with-ft ulfm")
		}
		return work(b)
	})
}

// Revoke makes every call on c fail with ErrRevoked, on all ranks and in
// progress too, except [Shrink], [Agree] and Free. That includes the exchanges of a grid whose
// communicator c is, and the plans and series that were made on c. Not collective; MPIX_Comm_revoke.
func Revoke(c *comm.Comm) error {
	return do(c, opRevoke, func(b *core.Base) error {
		b.Repaired.Store(true)
		b.VisitPrivate(func(private *core.Base) { _ = revoke(private) }) // That fails only if it has been done already.
		return revoke(b)
	})
}

// Failed returns the ranks of c that this rank knows to be dead, in order. It
// acknowledges them, so that receives from any source work again. Local;
// MPIX_Comm_get_failed and MPIX_Comm_ack_failed.
func Failed(c *comm.Comm) (ranks []int, err error) {
	err = do(c, opFailed, func(b *core.Base) (err error) {
		ranks, err = native.Failed(b.Handle, true)
		return err
	})
	return ranks, err
}

// Agree tells whether every live rank passes true. If a rank has died that not
// all have acknowledged through [Failed], it is also ErrProcFailed on all.
// Collective; MPIX_Comm_agree.
func Agree(c *comm.Comm, ok bool) (all bool, err error) {
	err = do(c, opAgree, func(b *core.Base) error {
		var flags int32
		b.Join()
		if ok {
			flags = 1
		}
		agree := native.Agree
		if !b.AmongPeers() || b.Shared() { // A member may be foreign code.
			agree = native.AgreePlainly
		}
		flags, err := agree(b.Handle, flags)
		all = flags != 0
		return err
	})
	return all, err
}

// Shrink returns a communicator of the live ranks of c, in the same order and
// with the same handler. Collective; MPIX_Comm_shrink.
func Shrink(c *comm.Comm) (survivors *comm.Comm, err error) {
	err = do(c, opShrink, func(b *core.Base) (err error) {
		b.Repaired.Store(true)
		survivors, err = shrink(b, b.Scope, c.Errhandler(), "")
		return err
	})
	return survivors, err
}

func shrink(b *core.Base, scope *ulfmscope.Scope, h *errhandler.Handler, name string) (*comm.Comm, error) {
	b.Join()
	handle, err := native.Shrink(b.Handle)
	if err != nil {
		return nil, err
	}
	if !b.HasForeign() {
		err = native.AwaitShrunk(b.Handle)
	}
	if err != nil && !core.IsLoss(err) {
		return nil, err
	}
	id, err := b.ChildIdentity(handle)
	if err != nil {
		return nil, err
	}
	survivors := new(comm.Comm)
	id.Scope = scope
	if err := core.ObjectOf(survivors).Open(survivors, id, opShrink.Name, name, h); err != nil {
		return nil, err
	}
	return survivors, nil
}
