package comm

import (
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var (
	opBarrier   = call.Define("Barrier", call.Collective)
	opBcast     = call.Define("Bcast", call.Collective)
	opReduce    = call.Define("Reduce", call.Collective)
	opAllreduce = call.Define("Allreduce", call.Collective)
	opScan      = call.Define("Scan", call.Collective)
	opExscan    = call.Define("Exscan", call.Collective)
	opGather    = call.Define("Gather", call.Collective)
	opScatter   = call.Define("Scatter", call.Collective)
	opAllgather = call.Define("Allgather", call.Collective)
	opAlltoall  = call.Define("Alltoall", call.Collective)
)

// Barrier waits until every rank has called it. Collective; MPI_Barrier.
func (c *Comm) Barrier() error {
	return c.collective(opBarrier, native.Collective{Pattern: native.Barrier})
}

// Bcast copies the root's buf into every other rank's, which has the same
// length. Collective; MPI_Bcast.
func Bcast[T Elem](c *Comm, buf []T, root int) error {
	return c.collective(opBcast, arguments(native.Bcast, nil, buf, 0, root))
}

// Reduce is [Allreduce] with the result on the root alone. Other ranks' recv is
// ignored. Collective; MPI_Reduce.
func Reduce[T Elem](c *Comm, send, recv []T, op Op, root int) error {
	return c.collective(opReduce, arguments(native.Reduce, send, recv, op, root))
}

// Allreduce combines the ranks' send, element by element, into every rank's
// recv. All have one length. The same slice twice works in place. Collective; MPI_Allreduce.
func Allreduce[T Elem](c *Comm, send, recv []T, op Op) error {
	in := native.BufferOf(send)
	return c.allreduce(opAllreduce.Plain(), in, native.Beside(in, recv), native.Op(op))
}

// allreduce spares a short, sound call the planning, which would add a tenth to it.
func (c *Comm) allreduce(what call.Call, send, recv native.Buffer, op native.Op) error {
	sound := send.Len == recv.Len && core.Reduces(op, send.Type) && (send.Ptr == recv.Ptr || !send.Overlaps(recv))
	if !sound || send.Len == 0 || send.Len >= call.LongCollective || core.Checking() {
		return c.collective(opAllreduce, native.Collective{Pattern: native.Allreduce, Send: send, Recv: recv, Op: op})
	}
	b := c.object().Base()
	slot, err := b.Enter(what)
	if err == nil {
		b.Sign(&audit.Signature{Op: opAllreduce, Reduction: op, Type: send.Type, Count: send.Len})
		err = native.ShortAllreduce(b.Handle, send, recv, op)
	}
	if err != nil {
		return c.object().LeaveAndFail(what, slot, err)
	}
	b.Leave(what, slot)
	return nil
}

// Scan is [Allreduce] over the ranks up to and including this one. Collective; MPI_Scan.
func Scan[T Elem](c *Comm, send, recv []T, op Op) error {
	return c.collective(opScan, arguments(native.Scan, send, recv, op, 0))
}

// Exscan is [Allreduce] over the ranks before this one. On rank 0, recv has no
// meaning afterwards. Collective; MPI_Exscan.
func Exscan[T Elem](c *Comm, send, recv []T, op Op) error {
	return c.collective(opExscan, arguments(native.Exscan, send, recv, op, 0))
}

// Gather is [Allgather] with the result on the root alone. Other ranks' recv is
// ignored. Collective; MPI_Gather.
func Gather[T Elem](c *Comm, send, recv []T, root int) error {
	return c.collective(opGather, arguments(native.Gather, send, recv, 0, root))
}

// Scatter cuts the root's send into Size equal blocks, and gives each rank its
// own in recv. Other ranks' send is ignored. It works in place if the root's
// recv is send, or its own block of it. Collective; MPI_Scatter.
func Scatter[T Elem](c *Comm, send, recv []T, root int) error {
	return c.collective(opScatter, arguments(native.Scatter, send, recv, 0, root))
}

// Allgather puts the ranks' send, in rank order, into every rank's recv, which
// is Size times as long. It works in place if send is recv, or this rank's block
// of it. Collective; MPI_Allgather.
func Allgather[T Elem](c *Comm, send, recv []T) error {
	return c.collective(opAllgather, arguments(native.Allgather, send, recv, 0, 0))
}

// Alltoall cuts send into Size equal blocks, and gives block i to rank i, whose
// recv holds them in rank order. The same slice twice works in place. Collective; MPI_Alltoall.
func Alltoall[T Elem](c *Comm, send, recv []T) error {
	return c.collective(opAlltoall, arguments(native.Alltoall, send, recv, 0, 0))
}

func arguments[T Elem](pattern native.Pattern, send, recv []T, op Op, root int) native.Collective {
	in := native.BufferOf(send)
	return native.Collective{Pattern: pattern, Send: in, Recv: native.Beside(in, recv), Op: native.Op(op), Root: root}
}

func (c *Comm) collective(op *call.Op, given native.Collective) error {
	k := &given
	return c.object().Do(op.Over(max(k.Send.Len, k.Recv.Len)), func(b *core.Base) error {
		if err := plan(b, k); err != nil {
			return err
		}
		if core.Checking() {
			if err := useOf(b, k).Check(); err != nil {
				return err
			}
		}
		if err := b.Announce(signatureOf(op, k)); err != nil {
			return err
		}
		return k.Run(b.Handle)
	})
}

func signatureOf(op *call.Op, k *native.Collective) *audit.Signature {
	s := &audit.Signature{Op: op, Root: k.Root, Reduction: k.Op, Count: k.Count}
	if k.Count > 0 { // MPI does not compare the types of nothing.
		s.Type = k.Recv.Type
	}
	return s
}

func useOf(b *core.Base, k *native.Collective) audit.Use {
	if k.Pattern == native.Bcast && k.Root == b.Rank {
		return audit.Use{Reads: k.Recv}
	}
	return audit.Use{Reads: k.Send, Writes: k.Recv}
}
