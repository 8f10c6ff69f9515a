package comm

import (
	"cmp"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opGatherAlloc    = call.Define("GatherAlloc", call.Collective).Agreeing()
	opAllgatherAlloc = call.Define("AllgatherAlloc", call.Collective)
	opAlltoallAlloc  = call.Define("AlltoallAlloc", call.Collective).Agreeing()
)

// AllgatherAlloc returns every rank's send, of any length, by rank. The parts
// follow each other in one new array. A total of 2^31 elements or more is ErrCount
// on all ranks. Collective; MPI_Allgather and MPI_Allgatherv.
func AllgatherAlloc[T any](c *Comm, send []T) ([][]T, error) {
	return gatherAlloc(c, opAllgatherAlloc, allgatherv, send, 0)
}

// GatherAlloc is [AllgatherAlloc] with the result on the root alone. Other ranks
// get nil. Collective; MPI_Gather and MPI_Gatherv.
func GatherAlloc[T any](c *Comm, send []T, root int) ([][]T, error) {
	return gatherAlloc(c, opGatherAlloc, gatherv, send, root)
}

func gatherAlloc[T any](c *Comm, op *call.Op, r *row, send []T, root int) (parts [][]T, err error) {
	buf := native.BufferOf(send)
	err = c.compose(inSteps(op), audit.Signature{Root: root, Type: buf.Type}, buf, func(b *core.Base) error {
		lengths, err := gatherOneOfEach(b, r, lengthOf(buf), root)
		if err != nil {
			return err
		}
		counts, err := countsOf(b, lengths)
		if r.root != noRoot {
			err = b.ShareError(b.Handle, err)
		}
		if err == nil {
			parts, err = gatherCounted(b, r, send, counts, root)
		}
		return err
	})
	return parts, err
}

// AlltoallAlloc gives parts[i], of any length, to rank i, and returns what each rank
// has given this one. The result lies in one new array. If any rank sends or gets
// 2^31 elements or more, that is ErrCount on all. Collective; MPI_Alltoall and MPI_Alltoallv.
func AlltoallAlloc[T any](c *Comm, parts [][]T) (got [][]T, err error) {
	send := native.BufferOf(slices.Concat(parts...))
	err = c.compose(inSteps(opAlltoallAlloc), audit.Signature{Type: send.Type}, send, func(b *core.Base) error {
		local := checkFitsInt32("parts", send.Len)
		if len(parts) != b.Size {
			local = core.Refuse(errhandler.ErrCount, "there are %d parts for %d ranks", len(parts), b.Size)
		}
		sendCounts, lengths := make([]int, b.Size), make([]length, b.Size)
		for to, part := range parts[:min(len(parts), b.Size)] {
			sendCounts[to], lengths[to] = len(part), lengthOf(native.BufferLike(send, part))
		}
		if err := native.Transpose(b.Handle, b.Size, lengths); err != nil {
			return err
		}
		counts, err := countsOf(b, lengths)
		if err = b.ShareError(b.Handle, cmp.Or(local, err)); err != nil {
			return err
		}
		whole := make([]T, sum(counts))
		err = alltoallv.launch(b, &native.Collective{Send: send, SendCounts: sendCounts, Recv: native.BufferOf(whole), RecvCounts: counts})
		if err == nil {
			got = splitByCounts(whole, counts)
		}
		return err
	})
	return got, err
}

// gatherOneOfEach collects one value from each member on the ranks that will get the result of r. The other ranks get nil.
func gatherOneOfEach[T any](b *core.Base, r *row, mine T, root int) (all []T, err error) {
	if r.root == noRoot {
		return native.GatherAll(b.Handle, b.Size, mine)
	}
	if b.Rank == root {
		all = make([]T, b.Size)
	}
	return all, gather.launch(b, &native.Collective{Send: native.BufferOf([]T{mine}), Recv: native.BufferOf(all), Count: 1, Root: root})
}

// length is what a rank says of a part that it is about to send.
type length struct {
	count   int
	element uint32
}

func lengthOf(buf native.Buffer) length { return length{buf.Len, buf.Type.Hash()} }

// countsOf returns the number of elements in each part. It refuses parts of different types, and too large a total.
func countsOf(b *core.Base, lengths []length) ([]int, error) {
	if lengths == nil {
		return nil, nil
	}
	counts, element := make([]int, len(lengths)), lengths[0].element
	for from, part := range lengths {
		counts[from] = part.count
		if part.element != element {
			return nil, core.Refuse(errhandler.ErrNotSame, "the type is %s on rank %d, and %s elsewhere", native.NameOfHash(part.element), b.Members[from], native.NameOfHash(element))
		}
	}
	return counts, checkFitsInt32("the result", sum(counts))
}

// gatherCounted is a Gatherv or Allgatherv into a new array. A rank that gets no result has nil counts.
func gatherCounted[T any](b *core.Base, r *row, send []T, counts []int, root int) ([][]T, error) {
	whole := make([]T, sum(counts))
	err := r.launch(b, &native.Collective{Send: native.BufferOf(send), Count: len(send), Recv: native.BufferOf(whole), RecvCounts: counts, Root: root})
	if err != nil || counts == nil {
		return nil, err
	}
	return splitByCounts(whole, counts), nil
}

// splitByCounts divides whole into parts. It limits the capacity of each, so that appending to one cannot overwrite the next.
func splitByCounts[T any](whole []T, counts []int) [][]T {
	parts := make([][]T, len(counts))
	for i, count := range counts {
		parts[i], whole = whole[:count:count], whole[count:]
	}
	return parts
}
