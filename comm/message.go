package comm

import (
	"cmp"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opSend      = call.Define("Send", call.Sends)
	opSsend     = call.Define("Ssend", call.Sends)
	opRecv      = call.Define("Recv", call.Receives)
	opRecvFull  = call.Define("RecvFull", call.Receives)
	opRecvAlloc = call.Define("RecvAlloc", call.Receives)
	opProbe     = call.Define("Probe", call.Receives)
	opIprobe    = call.Define("Iprobe", call.Local).Driving()
	// Sendrecv waits first for its receive, then for its send.
	opSendrecvIn     = call.Define("Sendrecv", call.Receives)
	opSendrecvInLong = call.Define("Sendrecv", call.Receives).WithLongSend()
	opSendrecvOut    = call.Define("Sendrecv", call.Sends)
)

// Status describes a message that was received or probed.
type Status struct {
	Source, Tag int
	// Count is in elements.
	Count int
	// Cancelled says that [Request.Cancel] came before any message.
	Cancelled bool
}

// Send sends buf to the rank dest. It may wait for the receive. Not collective; MPI_Send.
func Send[T any](c *Comm, buf []T, dest, tag int) error {
	return c.send(opSend.With(dest, tag), native.BufferOf(buf), dest, tag, native.Standard)
}

// Ssend is [Send] that always waits for the receive to start. Not collective; MPI_Ssend.
func Ssend[T any](c *Comm, buf []T, dest, tag int) error {
	return c.send(opSsend.With(dest, tag), native.BufferOf(buf), dest, tag, native.Synchronous)
}

func (c *Comm) send(what call.Call, buf native.Buffer, dest, tag int, mode native.Mode) error {
	b := c.object().Base()
	slot, err := b.Enter(what, buf.Size())
	if err == nil && !isPlain(b, buf.Type, dest, tag) {
		err = prepareSend(b, buf, dest, tag)
	}
	if err == nil {
		err = native.Send(b.Handle, buf, dest, tag, sendMode(b, dest, mode))
	}
	if err != nil {
		return c.object().LeaveAndFail(what, slot, err)
	}
	b.Leave(what, slot)
	return nil
}

// Recv receives a message of up to len(buf) elements. A longer one is
// ErrTruncate, and is lost. Not collective; MPI_Recv.
func Recv[T any](c *Comm, buf []T, source, tag int) (Status, error) {
	return c.recv(opRecv.With(source, tag), native.BufferOf(buf), source, tag)
}

// RecvFull is [Recv] for a message that must fill buf. A shorter one is ErrCount.
// From [ProcNull] it receives nothing, and succeeds. Not collective; MPI_Recv.
func RecvFull[T any](c *Comm, buf []T, source, tag int) (Status, error) {
	status, err := c.recv(opRecvFull.With(source, tag), native.BufferOf(buf), source, tag)
	if err == nil && source != ProcNull && status.Count < len(buf) {
		err = core.Refuse(errhandler.ErrCount, "the message from %d, tag %d has %d elements, and the buffer %d", status.Source, status.Tag, status.Count, len(buf))
		return status, c.object().Fail(opRecvFull.Name, err)
	}
	return status, err
}

func (c *Comm) recv(what call.Call, buf native.Buffer, source, tag int) (Status, error) {
	b := c.object().Base()
	slot, err := b.Enter(what, buf.Size())
	if err == nil && !isPlain(b, buf.Type, source, tag) {
		err = prepareRecv(b, buf, source, tag)
	}
	var got native.Status
	if err == nil {
		got, err = native.Recv(b.Handle, buf, source, tag)
		if err != nil || core.Checking() || got.Bytes != buf.Size() {
			got, err = checkReceived(b, buf, got, err)
		}
	}
	if err != nil {
		return statusOf(got, buf.Type), c.object().LeaveAndFail(what, slot, err)
	}
	if slot.Ticket != 0 {
		noteReceived(b, what, got, buf.Size())
	}
	b.Leave(what, slot)
	return statusOf(got, buf.Type), nil
}

// RecvAlloc receives a message of any length into a new slice. No other
// goroutine can take the message in between. Not collective; MPI_Mprobe and MPI_Mrecv.
func RecvAlloc[T any](c *Comm, source, tag int) (buf []T, status Status, err error) {
	err = c.object().Do(opRecvAlloc.With(source, tag), func(b *core.Base) error {
		if err := checkRecv(b, native.TypeOf[T](), source, tag); err != nil {
			return err
		}
		message, got, err := native.Mprobe(b.Handle, source, tag)
		if err != nil {
			return err
		}
		noteReceived(b, opRecvAlloc.With(source, tag), got, 0)
		size := native.TypeOf[T]().Size()
		buf = make([]T, (got.Bytes+size-1)/size)
		if source != ProcNull {
			err = native.Mrecv(message, native.BufferOf(buf))
		}
		return status.setReceived(b, native.BufferOf(buf), got, err)
	})
	if err != nil {
		buf = nil
	}
	return buf, status, err
}

// Sendrecv sends and receives at once, so a ring of them cannot deadlock. The
// buffers may not overlap. Not collective; MPI_Sendrecv.
func Sendrecv[T any](c *Comm, send []T, dest, sendTag int, recv []T, source, recvTag int) (Status, error) {
	out := native.BufferOf(send)
	op := opSendrecvIn
	if len(send) >= call.LongCollective {
		op = opSendrecvInLong
	}
	return c.sendrecv(op.With(source, recvTag), out, dest, sendTag, native.BufferLike(out, recv), source, recvTag)
}

func (c *Comm) sendrecv(what call.Call, out native.Buffer, dest, outTag int, in native.Buffer, source, inTag int) (Status, error) {
	b := c.object().Base()
	slot, err := b.Enter(what, out.Size())
	if err == nil && (!isPlain(b, out.Type, dest, outTag) || !isPlain(b, in.Type, source, inTag) || out.Overlaps(in)) {
		err = prepareSendrecv(b, out, dest, outTag, in, source, inTag)
	}
	var got native.Status
	if err == nil {
		sending := opSendrecvOut.With(dest, outTag).Active()
		got, err = native.Sendrecv(b.Handle, sendMode(b, dest, native.Standard), out, dest, outTag, in, source, inTag, &slot.Uint64, sending)
		if err != nil || core.Checking() || got.Bytes != in.Size() {
			got, err = checkReceived(b, in, got, err)
		}
	}
	if err != nil {
		return statusOf(got, in.Type), c.object().LeaveAndFail(what, slot, err)
	}
	b.Leave(what, slot)
	return statusOf(got, in.Type), nil
}

func prepareSendrecv(b *core.Base, out native.Buffer, dest, outTag int, in native.Buffer, source, inTag int) error {
	if err := cmp.Or(checkSend(b, out.Type, dest, outTag), checkRecv(b, in.Type, source, inTag)); err != nil {
		return err
	}
	out, in = usedPart(out, dest), usedPart(in, source)
	if out.Overlaps(in) {
		return errOverlap()
	}
	err := checkUse(audit.Use{Reads: out, Writes: in})
	if err == nil {
		sendTypeNote(b, out, dest, outTag)
	}
	return err
}

// Probe waits for a message and describes it, in elements of T, without
// receiving it. Probe[byte] fits any message. Not collective; MPI_Probe.
func Probe[T any](c *Comm, source, tag int) (status Status, err error) {
	err = c.object().Do(opProbe.With(source, tag), func(b *core.Base) error {
		if err := checkRecv(b, native.TypeOf[T](), source, tag); err != nil {
			return err
		}
		got, err := native.Probe(b.Handle, source, tag)
		if err != nil {
			return err
		}
		return status.setProbed(got, native.TypeOf[T]())
	})
	return status, err
}

// Iprobe is [Probe] that does not wait, and tells whether there is a message. Local; MPI_Iprobe.
func Iprobe[T any](c *Comm, source, tag int) (status Status, found bool, err error) {
	err = c.object().Do(opIprobe.With(source, tag), func(b *core.Base) error {
		if err := checkRecv(b, native.TypeOf[T](), source, tag); err != nil {
			return err
		}
		got, there, err := native.Iprobe(b.Handle, source, tag)
		found = there
		if !found {
			return err
		}
		return status.setProbed(got, native.TypeOf[T]())
	})
	return status, found, err
}

func statusOf(got native.Status, element native.Type) Status {
	return Status{Source: got.Source, Tag: got.Tag, Count: element.Count(got.Bytes)}
}

func checkWholeElements(got native.Status, element native.Type) error {
	if !element.Divides(got.Bytes) {
		return core.Refuse(errhandler.ErrType, "the message from %d, tag %d has %d bytes, which is no whole number of %v", got.Source, got.Tag, got.Bytes, element)
	}
	return nil
}

// checkReceived checks what a receive has put into buf: that the message has fitted, is whole elements, and with check=on has the sender's type.
func checkReceived(b *core.Base, buf native.Buffer, got native.Status, err error) (native.Status, error) {
	if err == nil && got.Bytes > buf.Size() {
		err = &errhandler.Error{Class: errhandler.ErrTruncate}
	}
	if err != nil {
		return native.Status{Source: got.Source, Tag: got.Tag}, explainTruncation(err, buf, got)
	}
	err = checkWholeElements(got, buf.Type)
	if err != nil || !audit.Comparing() {
		return got, err
	}
	return got, verifyTypeNote(b, buf, got)
}

// setReceived fills in the status of a message that was received into buf, and checks that message.
func (s *Status) setReceived(b *core.Base, buf native.Buffer, got native.Status, err error) error {
	got, err = checkReceived(b, buf, got, err)
	*s = statusOf(got, buf.Type)
	return err
}

func (s *Status) setProbed(got native.Status, element native.Type) error {
	*s = statusOf(got, element)
	return checkWholeElements(got, element)
}
