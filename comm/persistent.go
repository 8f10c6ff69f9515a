package comm

import (
	"cmp"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opSendInit = call.Define("SendInit", call.Sends)
	opRecvInit = call.Define("RecvInit", call.Receives).WithoutProgress()
	opStart    = call.Define("Start", call.Local).Driving()
)

// SendInit makes a persistent request: a [Send] of buf that is checked once and
// started many times, by [Request.Start] or in a [Batch]. Local; MPI_Send_init.
func SendInit[T any](c *Comm, buf []T, dest, tag int) (*Request, error) {
	return c.post(opSendInit.With(dest, tag), native.Persistent, native.BufferOf(buf), dest, tag)
}

// RecvInit is [SendInit] for a [Recv]. Local; MPI_Recv_init.
func RecvInit[T any](c *Comm, buf []T, source, tag int) (*Request, error) {
	return c.post(opRecvInit.With(source, tag), native.Persistent|native.Receiving, native.BufferOf(buf), source, tag)
}

// AllreduceInit is [SendInit] for an [Allreduce] of fewer than 2^31 elements. All ranks
// make their persistent collectives in one order, and may start them in any.
// Collective; MPI_Allreduce_init, or on Open MPI and Intel MPI, MPI_Iallreduce.
func AllreduceInit[T Elem](c *Comm, send, recv []T, op Op) (*Request, error) {
	return allreduce.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op)}, native.Repeated)
}

// BcastInit is [AllreduceInit] for a [Bcast]. Collective; MPI_Bcast_init, or on Open MPI and Intel MPI, MPI_Ibcast.
func BcastInit[T any](c *Comm, buf []T, root int) (*Request, error) {
	return bcast.start(c, &native.Collective{Recv: native.BufferOf(buf), Root: root}, native.Repeated)
}

// emulation emulates a persistent collective by starting a nonblocking one in each round. Nonblocking
// collectives match by their order, and persistent ones may start in any, so each has a communicator to itself.
type emulation struct {
	call native.Collective
	comm native.Handle
}

func (r *Request) initCollective(k *native.Collective) error {
	b := r.pending.Base
	// A foreign rank could not match the stand-in, so beside one the leak is the lesser harm.
	avoidsLeak := native.LeaksPersistentCollectives() && b.AmongPeers()
	if native.HasPersistentCollectives() && !avoidsLeak {
		return k.Launch(b.Handle, native.Repeated, nil, &r.own)
	}
	internalComm, err := b.DupInternalComm()
	r.extras.emulation = &emulation{*k, internalComm}
	r.own.Rest()
	return err
}

func (s *emulation) end() {
	if s != nil {
		core.Discard(s.comm)
		*s = emulation{}
	}
}

// Start starts a persistent request whose last round has been waited for. Local; MPI_Start.
func (r *Request) Start() error {
	return r.do(opStart, func() error {
		err := r.prepareRound()
		if err == nil {
			core.NoteBytes(r.pending.Bytes())
			r.beginRound()
			r.native().Advance(native.Start)
		}
		return err
	})
}

// checkStartable refuses a request that cannot be started now.
func (r *Request) checkStartable() error {
	state := r.state.Load()
	switch {
	case state >= detached:
		return r.checkUsable()
	case !r.persistent:
		return core.Refuse(errhandler.ErrRequest, "%v is not persistent", r.pending.Call)
	case state == active, state == failed:
		return r.errNotWaitedFor()
	}
	return nil
}

func (r *Request) errNotWaitedFor() error {
	return core.Refuse(errhandler.ErrRequest, "%v has been started and not waited for", r.pending.Call)
}

// prepareRound makes a persistent request active for a new round, or refuses. If the library has dropped the request
// after a failure, it is made anew. Until beginRound, deactivate can undo this.
func (r *Request) prepareRound() error {
	if err := r.checkStartable(); err != nil {
		return err
	}
	p := &r.pending
	if r.native().Lost() && r.extras.emulation == nil {
		switch {
		case p.Call.IsCollective():
			return core.Refuse(errhandler.ErrRequest, "%v has failed, and all ranks must make a new one", p.Call)
		case p.Base.Freed():
			return core.Refuse(errhandler.ErrFreed, "%v has failed, and its communicator was freed earlier", p.Call)
		}
		buf := r.buffer()
		if r.extras.watch != nil && r.receives() {
			buf = r.extras.watch.Shadow()
		}
		if err := r.native().Post(p.Base.Handle, r.extras.mode, buf, p.Call.Peer(), p.Call.Tag()); err != nil {
			return err
		}
	}
	if err := cmp.Or(core.CheckNaN(r.extras.reduction, r.extras.use.Reads), checkUse(r.use())); err != nil {
		return err
	}
	r.extras.failure = nil
	r.extras.watch.Begin()
	r.activate()
	return nil
}

// beginRound counts the round and sends what must precede it. The caller then has the library start the request.
func (r *Request) beginRound() {
	x := r.extras
	x.position.entered++
	if x.emulation != nil {
		_ = x.emulation.call.Launch(x.emulation.comm, native.Nonblocking, nil, r.native()) // The wait gets the failure.
	}
	what := r.pending.Call
	switch what.Op().Role {
	case call.Sends:
		sendTypeNote(r.pending.Base, r.buffer(), what.Peer(), what.Tag())
	case call.Receives:
		expectTypeNote(r.pending.Base, r.buffer(), what.Peer())
	}
}
