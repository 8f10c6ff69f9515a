package comm

import (
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
)

var (
	opIsend  = call.Define("Isend", call.Sends)
	opIssend = call.Define("Issend", call.Sends)
	opIrecv  = call.Define("Irecv", call.Receives).WithoutProgress()
)

// Isend starts a [Send]. Local; MPI_Isend.
func Isend[T any](c *Comm, buf []T, dest, tag int) (*Request, error) {
	return c.post(opIsend.With(dest, tag), native.Standard, native.BufferOf(buf), dest, tag)
}

// Issend starts an [Ssend]. Local; MPI_Issend.
func Issend[T any](c *Comm, buf []T, dest, tag int) (*Request, error) {
	return c.post(opIssend.With(dest, tag), native.Synchronous, native.BufferOf(buf), dest, tag)
}

// Irecv starts a [Recv]. Local; MPI_Irecv.
func Irecv[T any](c *Comm, buf []T, source, tag int) (*Request, error) {
	return c.post(opIrecv.With(source, tag), native.Receiving, native.BufferOf(buf), source, tag)
}

// post starts a message, or prepares a persistent one, and returns its request. It is
// never inlined, since caller.Read counts frames to find the user's line.
//
//go:noinline
func (c *Comm) post(what call.Call, mode native.Mode, buf native.Buffer, peer, tag int) (*Request, error) {
	b := c.object().Base()
	slot, err := b.Enter(what, buf.Size())
	if err == nil && !isPlain(b, buf.Type, peer, tag) {
		buf, err = preparePost(b, mode, buf, peer, tag)
	}
	var r *Request
	if err == nil {
		if mode&native.Receiving == 0 {
			mode = sendMode(b, peer, mode)
		}
		// The message goes first, and travels while the request is made.
		var posted native.Request
		var watch *audit.Watch
		given := buf
		if core.Strict() && mode&native.Receiving != 0 {
			watch, given = audit.NewWatch(audit.Use{Writes: buf})
		} else if core.Strict() {
			watch, _ = audit.NewWatch(audit.Use{Reads: buf})
		}
		var held *pin.Pin
		if mode&native.Persistent == 0 && watch == nil {
			held, given = given.PinOrCopy()
		} else {
			held = given.Pin()
		}
		err = posted.Post(b.Handle, mode, given, peer, tag)
		persistent := mode&native.Persistent != 0
		if persistent || watch != nil {
			r = newWithExtras(persistent)
			r.extras.mode, r.extras.watch = mode, watch
		} else {
			r = new(Request)
		}
		p := &r.pending
		p.Base, p.Call, p.Len, p.Type, r.own, r.memory, r.pin = b, what, buf.Len, buf.Type, posted, buf.Ptr, held
		caller.Read(&p.Made)
		if r.persistent {
			p.FindUser()
		}
		err = r.register(err)
	}
	if err != nil {
		return nil, c.object().LeaveAndFail(what, slot, err)
	}
	b.Leave(what, slot)
	return r, nil
}

// preparePost checks the arguments of post. The buffer of a persistent request is checked at each start instead.
func preparePost(b *core.Base, mode native.Mode, buf native.Buffer, peer, tag int) (_ native.Buffer, err error) {
	switch mode &^ native.Synchronous {
	case native.Standard:
		err = prepareSend(b, buf, peer, tag)
	case native.Receiving:
		err = prepareRecv(b, buf, peer, tag)
		if err == nil {
			expectTypeNote(b, buf, peer)
		}
	case native.Persistent:
		err = checkSend(b, buf.Type, peer, tag)
	default:
		err = checkRecv(b, buf.Type, peer, tag)
	}
	return usedPart(buf, peer), err
}
