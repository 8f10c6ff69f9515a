package comm

import (
	"cmp"
	"context"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

var (
	opSendValue  = call.Define("SendValue", call.Sends)
	opIsendValue = call.Define("IsendValue", call.Sends)
	// RecvValue is a local call that waits for a message as if for a request.
	opRecvValue  = call.Define("RecvValue", call.Local).Waiting()
	opAwaitValue = call.Define("RecvValue", call.Receives)
)

// SendValue sends a Go value, for [RecvValue]. It arrives deeply equal, unexported fields and
// all, apart from the fields with the tag `mpi:"-"`. A value that cannot, such as one with a
// func or a chan, is ErrType. Not collective; MPI_Send.
func SendValue[T any](c *Comm, v T, dest, tag int) error {
	parts, err := codec.EncodeParts(&v)
	if err != nil {
		return c.refuse(opSendValue, err)
	}
	what := opSendValue.With(dest, tag)
	if len(parts) == 1 || core.Checking() { // The checks take one buffer.
		return c.send(what, native.ScalarsOf(parts.Join()), dest, tag, native.Standard)
	}
	return c.object().Move(what, parts.Len(), func(b *core.Base) error {
		if err := checkSend(b, native.Uint8, dest, tag); err != nil {
			return err
		}
		return native.SendPieces(b.Handle, parts, dest, tag, sendingTo(b, dest, native.Standard))
	})
}

// IsendValue starts a [SendValue]. The request holds a copy, so v and all that it refers to
// may change as soon as the call returns. Local; MPI_Isend.
func IsendValue[T any](c *Comm, v T, dest, tag int) (*Request, error) {
	data, err := codec.Encode(v)
	if err != nil {
		return nil, c.refuse(opIsendValue, err)
	}
	return c.post(opIsendValue.With(dest, tag), native.Standard, native.ScalarsOf(data), dest, tag)
}

// RecvValue receives a value from [SendValue] or [IsendValue] into a new T. The Status counts its
// bytes. If ctx ends first, RecvValue returns the context's error, calls no handler,
// and has taken no message. A message that is no such value is ErrType, and one
// beyond the value_limit setting ErrValueTooLarge; both are lost. From [ProcNull]
// it gives the zero T. Not collective; MPI_Improbe and MPI_Mrecv.
func RecvValue[T any](ctx context.Context, c *Comm, source, tag int) (T, Status, error) {
	var value T
	var status Status
	var ended error
	err := c.object().Do(opRecvValue.With(source, tag), func(b *core.Base) error {
		if ctx == nil {
			return core.Refuse(errhandler.ErrArg, "the context is nil")
		}
		if err := checkRecv(b, native.Uint8, source, tag); err != nil || source == ProcNull {
			status = Status{Source: ProcNull, Tag: AnyTag}
			return err
		}
		l := listener{pending: core.Pending{Base: b, Call: opAwaitValue.With(source, tag)}}
		if ended = l.listen(ctx); ended != nil || l.err != nil {
			return l.err
		}
		noteReceived(b, l.pending.Call, l.got, 0)
		data, err := l.receive(&status)
		if err == nil {
			value, err = codec.Decode[T](data)
		}
		return err
	})
	return value, status, cmp.Or(err, ended)
}

// listener waits for a message without posting a receive, which it could not size.
type listener struct {
	pending core.Pending
	message native.Handle
	got     native.Status
	err     error
}

// probesPerSpin takes about as long as a request's spin.
const probesPerSpin = 256

func (l *listener) listen(ctx context.Context) (ended error) {
	p := l.pending
	probe := func(steps native.Steps) bool {
		for range probesPerSpin {
			if l.message, l.got, l.err = native.Improbe(p.Base.Handle, p.Call.Peer(), p.Call.Tag()); l.message != 0 || l.err != nil {
				return true
			}
			if steps&native.Spin == 0 {
				break
			}
		}
		return false
	}
	if err := ctx.Err(); err != nil || probe(native.Spin) {
		return err
	}
	return core.KeepWaiting(ctx, true, probe, func() []core.Awaitable { return []core.Awaitable{&awaitedMessage{p}} })
}

func (l *listener) receive(status *Status) ([]byte, error) {
	// While the data move, a hang report must see a receive that its send can match.
	defer l.pending.Base.Track(opAwaitValue.With(l.got.Source, l.got.Tag))()
	if err := core.CheckValueLimit(l.got.Bytes); err != nil {
		*status = statusOf(l.got, native.Uint8)
		_ = native.Mrecv(l.message, native.ScalarsOf([]byte{0})) // Its sender may be waiting.
		return nil, err
	}
	data := make([]byte, l.got.Bytes)
	buf := native.ScalarsOf(data)
	return data, status.accept(l.pending.Base, buf, l.got, native.Mrecv(l.message, buf))
}

// awaitedMessage is a listener as hang reports see it.
type awaitedMessage struct{ pending core.Pending }

func (a *awaitedMessage) Describe() *core.Pending { return &a.pending }
func (a *awaitedMessage) InFlight(bool) bool      { return true }
func (a *awaitedMessage) Turn() hang.Position     { return hang.Position{ID: a.pending.Base.ID} }
