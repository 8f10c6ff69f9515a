package comm

import (
	"math"
	"runtime"

	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var (
	opIsend      = call.Define("Isend", call.Sends)
	opIrecv      = call.Define("Irecv", call.Receives)
	opIbarrier   = call.Define("Ibarrier", call.Collective)
	opIbcast     = call.Define("Ibcast", call.Collective)
	opIallreduce = call.Define("Iallreduce", call.Collective)
)

// Isend starts a [Send]. Local; MPI_Isend.
func Isend[T Elem](c *Comm, buf []T, dest, tag int) (*Request, error) {
	return c.post(opIsend, native.Isend, native.BufferOf(buf), dest, tag)
}

// Irecv starts a [Recv]. Local; MPI_Irecv.
func Irecv[T Elem](c *Comm, buf []T, source, tag int) (*Request, error) {
	return c.post(opIrecv, native.Irecv, native.BufferOf(buf), source, tag)
}

// Ibarrier starts a [Comm.Barrier]. Like every nonblocking collective, it does
// not match the blocking one. Collective; MPI_Ibarrier.
func (c *Comm) Ibarrier() (*Request, error) {
	return c.postCollective(opIbarrier, native.Collective{Pattern: native.Barrier})
}

// Ibcast starts a [Bcast]. Collective; MPI_Ibcast.
func Ibcast[T Elem](c *Comm, buf []T, root int) (*Request, error) {
	return c.postCollective(opIbcast, arguments(native.Bcast, nil, buf, 0, root))
}

// Iallreduce starts an [Allreduce] of fewer than 2^31 elements. Collective; MPI_Iallreduce.
func Iallreduce[T Elem](c *Comm, send, recv []T, op Op) (*Request, error) {
	return c.postCollective(opIallreduce, arguments(native.Allreduce, send, recv, op, 0))
}

func (c *Comm) newRequest(what call.Call) *Request {
	r := &Request{comm: c}
	r.guard.Store(&r.lock)
	r.native, r.pending.Call = &r.own, what
	const usersFrame = 4 // Callers, newRequest, post, the public call.
	runtime.Callers(usersFrame, r.pending.Made[:])
	return r
}

func (c *Comm) post(op *call.Op, mode native.Mode, buf native.Buffer, peer, tag int) (*Request, error) {
	r := c.newRequest(op.With(peer, tag))
	r.mode, r.persistent = mode, mode == native.SendInit || mode == native.RecvInit
	return r.open(func(b *core.Base) error {
		if r.receives() {
			r.pending.Use.Writes = buf
			return checkSource(b, peer, tag)
		}
		r.pending.Use.Reads = buf
		return checkDest(b, peer, tag)
	}, r.postMessage)
}

func (r *Request) receives() bool { return r.pending.Call.Op().Role == call.Receives }

func (r *Request) postMessage(b *core.Base) (err error) {
	buf := r.pending.Use.Reads
	if r.receives() {
		buf = r.pending.Use.Writes
	}
	*r.native, err = native.Post(b.Handle, r.mode, buf, r.pending.Call.Peer(), r.pending.Call.Tag())
	if r.persistent {
		r.native.Rest()
	}
	return err
}

func (c *Comm) postCollective(op *call.Op, given native.Collective) (*Request, error) {
	k := &given
	r := c.newRequest(op.Over(k.Recv.Len))
	return r.open(func(b *core.Base) error {
		if err := plan(b, k); err != nil {
			return err
		}
		if r.pending.Use = useOf(b, k); k.Pattern == native.Allreduce && k.Count > math.MaxInt32 {
			return checkNarrow("send", k.Count)
		}
		return nil
	}, func(b *core.Base) (err error) {
		if r.pending.Sequence, r.comparison, err = b.AnnounceLater(signatureOf(op, k)); err == nil {
			r.own, err = k.Post(b.Handle)
		}
		return err
	})
}

func (r *Request) open(check, post func(*core.Base) error) (*Request, error) {
	err := r.comm.object().Do(r.pending.Call, func(b *core.Base) error {
		defer r.hold().Unlock()
		r.pending.Base = b
		err := check(b)
		if r.reported = r.persistent; err == nil && !r.persistent {
			err = r.begin()
		}
		if err != nil {
			return err
		}
		r.pending.Hold((*tracked)(r))
		if err = post(b); err != nil {
			r.end()
			r.pending.Release()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}
