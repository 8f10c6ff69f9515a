package comm

import "github.com/mpiguard/mpiguard/internal/calls/native"

// Ibarrier starts a [Comm.Barrier]. Like every nonblocking collective, it does
// not match the blocking one. Collective; MPI_Ibarrier.
func (c *Comm) Ibarrier() (*Request, error) {
	return barrier.start(c, &native.Collective{}, native.Nonblocking)
}

// Ibcast starts a [Bcast]. Collective; MPI_Ibcast.
func Ibcast[T any](c *Comm, buf []T, root int) (*Request, error) {
	return bcast.start(c, &native.Collective{Recv: native.BufferOf(buf), Root: root}, native.Nonblocking)
}

// Ireduce starts a [Reduce] of fewer than 2^31 elements. Collective; MPI_Ireduce.
func Ireduce[T Elem](c *Comm, send, recv []T, op Op, root int) (*Request, error) {
	return reduce.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op), Root: root}, native.Nonblocking)
}

// Iallreduce starts an [Allreduce] of fewer than 2^31 elements. Collective; MPI_Iallreduce.
func Iallreduce[T Elem](c *Comm, send, recv []T, op Op) (*Request, error) {
	return allreduce.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op)}, native.Nonblocking)
}

// Iscan starts a [Scan] of fewer than 2^31 elements. Collective; MPI_Iscan.
func Iscan[T Elem](c *Comm, send, recv []T, op Op) (*Request, error) {
	return scan.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op)}, native.Nonblocking)
}

// Iexscan starts an [Exscan] of fewer than 2^31 elements. Collective; MPI_Iexscan.
func Iexscan[T Elem](c *Comm, send, recv []T, op Op) (*Request, error) {
	return exscan.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op)}, native.Nonblocking)
}

// IreduceScatter starts a [ReduceScatter]. Collective; MPI_Ireduce_scatter.
func IreduceScatter[T Elem](c *Comm, send, recv []T, counts []int, op Op) (*Request, error) {
	return reduceScatter.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), SendCounts: counts, Op: native.Op(op)}, native.Nonblocking)
}

// IreduceScatterBlock starts a [ReduceScatterBlock]. Collective; MPI_Ireduce_scatter_block.
func IreduceScatterBlock[T Elem](c *Comm, send, recv []T, op Op) (*Request, error) {
	return reduceScatterBlock.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op)}, native.Nonblocking)
}

// Igather starts a [Gather]. Collective; MPI_Igather.
func Igather[T any](c *Comm, send, recv []T, root int) (*Request, error) {
	return gather.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Root: root}, native.Nonblocking)
}

// Iscatter starts a [Scatter]. Collective; MPI_Iscatter.
func Iscatter[T any](c *Comm, send, recv []T, root int) (*Request, error) {
	return scatter.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Root: root}, native.Nonblocking)
}

// Iallgather starts an [Allgather]. Collective; MPI_Iallgather.
func Iallgather[T any](c *Comm, send, recv []T) (*Request, error) {
	return allgather.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv)}, native.Nonblocking)
}

// Ialltoall starts an [Alltoall]. Collective; MPI_Ialltoall.
func Ialltoall[T any](c *Comm, send, recv []T) (*Request, error) {
	return alltoall.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv)}, native.Nonblocking)
}

// Igatherv starts a [Gatherv]. Collective; MPI_Igatherv.
func Igatherv[T any](c *Comm, send, recv []T, counts []int, root int) (*Request, error) {
	return gatherv.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), RecvCounts: counts, Root: root}, native.Nonblocking)
}

// Iscatterv starts a [Scatterv]. Collective; MPI_Iscatterv.
func Iscatterv[T any](c *Comm, send []T, counts []int, recv []T, root int) (*Request, error) {
	return scatterv.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), SendCounts: counts, Root: root}, native.Nonblocking)
}

// Iallgatherv starts an [Allgatherv]. Collective; MPI_Iallgatherv.
func Iallgatherv[T any](c *Comm, send, recv []T, counts []int) (*Request, error) {
	return allgatherv.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), RecvCounts: counts}, native.Nonblocking)
}

// Ialltoallv starts an [Alltoallv]. Collective; MPI_Ialltoallv.
func Ialltoallv[T any](c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) (*Request, error) {
	return alltoallv.start(c, &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), SendCounts: sendCounts, RecvCounts: recvCounts}, native.Nonblocking)
}
