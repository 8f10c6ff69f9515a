package comm

import (
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var (
	opSendInit = call.Define("SendInit", call.Sends)
	opRecvInit = call.Define("RecvInit", call.Receives)
)

// SendInit makes a persistent request: a [Send] of buf that is checked once and
// started many times, by [Request.Start] or in a [Batch]. Local; MPI_Send_init.
func SendInit[T Elem](c *Comm, buf []T, dest, tag int) (*Request, error) {
	return c.post(opSendInit, native.SendInit, native.BufferOf(buf), dest, tag)
}

// RecvInit is [SendInit] for a [Recv]. Local; MPI_Recv_init.
func RecvInit[T Elem](c *Comm, buf []T, source, tag int) (*Request, error) {
	return c.post(opRecvInit, native.RecvInit, native.BufferOf(buf), source, tag)
}

// Start starts a persistent request whose last round has been waited for. Local; MPI_Start.
func (r *Request) Start() error {
	return r.do("Start", func() error {
		err := r.rearm()
		if err == nil {
			r.native.Advance(native.Start)
		}
		return err
	})
}

func (r *Request) checkAtRest() error {
	switch {
	case r.freed.Load():
		return errRequestFreed()
	case !r.persistent:
		return core.Refuse(errhandler.ErrRequest, "%v is not persistent", r.pending.Call)
	case r.active, !r.reported && r.failure != nil:
		return core.Refuse(errhandler.ErrRequest, "%v has been started and not waited for", r.pending.Call)
	}
	return nil
}

func (r *Request) rearm() error {
	if err := r.checkAtRest(); err != nil {
		return err
	}
	if r.pending.Base.Freed() {
		return core.Refuse(errhandler.ErrFreed, "the communicator of %v was freed earlier", r.pending.Call)
	}
	if r.native.Lost() {
		if err := r.postMessage(r.pending.Base); err != nil {
			return err
		}
	}
	return r.begin()
}

// Free ends a persistent request that is not in progress. Other requests end
// when they complete. Local; MPI_Request_free.
func (r *Request) Free() error {
	return r.do("Free", func() error {
		if err := r.checkAtRest(); err != nil {
			return err
		}
		r.freed.Store(true)
		defer r.pending.Release()
		return r.native.Free()
	})
}
