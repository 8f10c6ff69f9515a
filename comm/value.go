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
		return native.SendPieces(b.Handle, parts, dest, tag, sendMode(b, dest, native.Standard))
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
		err := checkRecv(b, native.Uint8, source, tag)
		if err != nil || source == ProcNull {
			status = Status{Source: ProcNull, Tag: AnyTag}
			return err
		}
		p := prober{pending: core.Pending{Base: b, Call: opAwaitValue.With(source, tag)}}
		ended = p.awaitMessage(ctx)
		if ended != nil || p.err != nil {
			return p.err
		}
		noteReceived(b, p.pending.Call, p.got, 0)
		data, err := p.receive(&status)
		if err == nil {
			value, err = codec.Decode[T](data)
		}
		return err
	})
	return value, status, cmp.Or(err, ended)
}

// prober waits for a message by probing. It cannot post a receive, since it does not know the length.
type prober struct {
	pending core.Pending
	message native.Handle
	got     native.Status
	err     error
}

// probesPerSpin is how many probes take about as long as the spin of a wait for a request.
const probesPerSpin = 256

func (p *prober) awaitMessage(ctx context.Context) (ended error) {
	pending := p.pending
	probe := func(steps native.Steps) bool {
		for range probesPerSpin {
			p.message, p.got, p.err = native.Improbe(pending.Base.Handle, pending.Call.Peer(), pending.Call.Tag())
			if p.message != 0 || p.err != nil {
				return true
			}
			if steps&native.Spin == 0 {
				break
			}
		}
		return false
	}
	err := ctx.Err()
	if err != nil || probe(native.Spin) {
		return err
	}
	return core.KeepWaiting(ctx, true, probe, func() []core.Awaitable { return []core.Awaitable{&awaitedMessage{pending}} })
}

func (p *prober) receive(status *Status) ([]byte, error) {
	// While the data move, a hang report must see a receive that its send can match.
	defer p.pending.Base.Track(opAwaitValue.With(p.got.Source, p.got.Tag))()
	if err := core.CheckValueLimit(p.got.Bytes); err != nil {
		*status = statusOf(p.got, native.Uint8)
		_ = native.Mrecv(p.message, native.ScalarsOf([]byte{0})) // Its sender may be waiting.
		return nil, err
	}
	data := make([]byte, p.got.Bytes)
	buf := native.ScalarsOf(data)
	return data, status.setReceived(p.pending.Base, buf, p.got, native.Mrecv(p.message, buf))
}

// awaitedMessage is a prober as hang reports see it.
type awaitedMessage struct{ pending core.Pending }

func (a *awaitedMessage) Describe() *core.Pending { return &a.pending }
func (a *awaitedMessage) InFlight(bool) bool      { return true }
func (a *awaitedMessage) Turn() hang.Position     { return hang.Position{ID: a.pending.Base.ID} }
