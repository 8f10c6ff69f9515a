package comm

import (
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Barrier waits until every rank has called it. Collective; MPI_Barrier.
func (c *Comm) Barrier() error { return barrier.run(c, &native.Collective{}) }

// Bcast copies the root's buf into every other rank's, which has the same
// length. Collective; MPI_Bcast.
func Bcast[T any](c *Comm, buf []T, root int) error {
	return bcast.run(c, &native.Collective{Recv: native.BufferOf(buf), Root: root})
}

// Reduce is [Allreduce] with the result on the root alone. Other ranks' recv is
// ignored. Collective; MPI_Reduce.
func Reduce[T Elem](c *Comm, send, recv []T, op Op, root int) error {
	return reduce.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op), Root: root})
}

// Allreduce combines the ranks' send, element by element, into every rank's
// recv. All have one length. The same slice twice works in place. Collective; MPI_Allreduce.
func Allreduce[T Elem](c *Comm, send, recv []T, op Op) error {
	in := native.ScalarsOf(send)
	return c.allreduce(allreduce.ops[native.Blocking].Plain(), in, native.BufferLike(in, recv), native.Op(op))
}

// allreduce is the fast path for a short call with valid arguments. The driver would add a tenth to its time.
func (c *Comm) allreduce(what call.Call, send, recv native.Buffer, op native.Op) error {
	valid := send.Len == recv.Len && op.Reduces(send.Type) && (send.Ptr == recv.Ptr || !send.Overlaps(recv))
	if !valid || send.Len == 0 || send.Len >= call.LongCollective || core.Checking() {
		return allreduce.run(c, &native.Collective{Send: send, Recv: recv, Op: op})
	}
	b := c.object().Base()
	slot, err := b.Enter(what, send.Size())
	if err == nil && b.MayMeetForeign() {
		err = b.CheckReduction(op, send.Type, send.Len)
		if err == nil {
			err = b.CheckLevels(core.StepsOfAllreduce)
		}
	}
	if err == nil && (op == native.Min || op == native.Max) {
		err = core.CheckNaN(b.Operation(op, send.Type), send)
	}
	if err == nil {
		b.Sign(&audit.Signature{Op: what.Op(), Reduction: op, Type: send.Type, Count: send.Len})
		err = native.ShortAllreduce(b.Handle, send, recv, b.Operation(op, send.Type))
	}
	if err != nil {
		return c.object().LeaveAndFail(what, slot, err)
	}
	b.Leave(what, slot)
	return nil
}

// Scan is [Allreduce] over the ranks up to and including this one. Collective; MPI_Scan.
func Scan[T Elem](c *Comm, send, recv []T, op Op) error {
	return scan.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op)})
}

// Exscan is [Allreduce] over the ranks before this one. Rank 0 gets the operation's
// identity, such as 0 for Sum and +Inf for Min of floats. Collective; MPI_Exscan.
func Exscan[T Elem](c *Comm, send, recv []T, op Op) error {
	return exscan.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op)})
}

// ReduceScatter combines the ranks' send as [Allreduce] does, and gives rank i the
// next counts[i] elements of the result. It works in place if recv is send, or its
// start, where the result then lies. Collective; MPI_Reduce_scatter.
func ReduceScatter[T Elem](c *Comm, send, recv []T, counts []int, op Op) error {
	return reduceScatter.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), SendCounts: counts, Op: native.Op(op)})
}

// ReduceScatterBlock is [ReduceScatter] with equal counts.
// Collective; MPI_Reduce_scatter_block.
func ReduceScatterBlock[T Elem](c *Comm, send, recv []T, op Op) error {
	return reduceScatterBlock.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op)})
}

// Gather is [Allgather] with the result on the root alone. Other ranks' recv is
// ignored. Collective; MPI_Gather.
func Gather[T any](c *Comm, send, recv []T, root int) error {
	return gather.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Root: root})
}

// Scatter cuts the root's send into Size equal blocks, and gives each rank its
// own in recv. Other ranks' send is ignored. It works in place if the root's
// recv is send, or its own block of it. Collective; MPI_Scatter.
func Scatter[T any](c *Comm, send, recv []T, root int) error {
	return scatter.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Root: root})
}

// Allgather puts the ranks' send, in rank order, into every rank's recv, which
// is Size times as long. It works in place if send is recv, or this rank's block
// of it. Collective; MPI_Allgather.
func Allgather[T any](c *Comm, send, recv []T) error {
	return allgather.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv)})
}

// Alltoall cuts send into Size equal blocks, and gives block i to rank i, whose
// recv holds them in rank order. The same slice twice works in place. Collective; MPI_Alltoall.
func Alltoall[T any](c *Comm, send, recv []T) error {
	return alltoall.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv)})
}

// Gatherv is [Allgatherv] with the result on the root alone. Other ranks' recv
// and counts are ignored. Collective; MPI_Gatherv.
func Gatherv[T any](c *Comm, send, recv []T, counts []int, root int) error {
	return gatherv.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), RecvCounts: counts, Root: root})
}

// Scatterv is [Scatter] with counts[i] elements for rank i. The blocks follow
// each other and fill send. Other ranks' send and counts are ignored. Collective; MPI_Scatterv.
func Scatterv[T any](c *Comm, send []T, counts []int, recv []T, root int) error {
	return scatterv.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), SendCounts: counts, Root: root})
}

// Allgatherv is [Allgather] with counts[i] elements from rank i. The blocks
// follow each other and fill recv, which in all the v forms holds fewer than
// 2^31 elements. Collective; MPI_Allgatherv.
func Allgatherv[T any](c *Comm, send, recv []T, counts []int) error {
	return allgatherv.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), RecvCounts: counts})
}

// Alltoallv is [Alltoall] with sendCounts[i] elements for rank i, and
// recvCounts[i] from it. In place, the two lists are equal. Collective; MPI_Alltoallv.
func Alltoallv[T any](c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) error {
	return alltoallv.run(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), SendCounts: sendCounts, RecvCounts: recvCounts})
}
