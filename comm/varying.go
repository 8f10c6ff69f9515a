package comm

import (
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var (
	opGatherv    = call.Define("Gatherv", call.Collective)
	opScatterv   = call.Define("Scatterv", call.Collective)
	opAllgatherv = call.Define("Allgatherv", call.Collective)
	opAlltoallv  = call.Define("Alltoallv", call.Collective)
)

// Gatherv is [Allgatherv] with the result on the root alone. Other ranks' recv
// and counts are ignored. Collective; MPI_Gatherv.
func Gatherv[T Elem](c *Comm, send, recv []T, counts []int, root int) error {
	return c.varying(opGatherv, arguments(native.Gather, send, recv, 0, root), nil, counts)
}

// Scatterv is [Scatter] with counts[i] elements for rank i. The blocks follow
// each other and fill send. Other ranks' send and counts are ignored. Collective; MPI_Scatterv.
func Scatterv[T Elem](c *Comm, send []T, counts []int, recv []T, root int) error {
	return c.varying(opScatterv, arguments(native.Scatter, send, recv, 0, root), counts, nil)
}

// Allgatherv is [Allgather] with counts[i] elements from rank i. The blocks
// follow each other and fill recv, which in all the v forms holds fewer than
// 2^31 elements. Collective; MPI_Allgatherv.
func Allgatherv[T Elem](c *Comm, send, recv []T, counts []int) error {
	return c.varying(opAllgatherv, arguments(native.Allgather, send, recv, 0, 0), nil, counts)
}

// Alltoallv is [Alltoall] with sendCounts[i] elements for rank i, and
// recvCounts[i] from it. In place, the two lists are equal. Collective; MPI_Alltoallv.
func Alltoallv[T Elem](c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) error {
	return c.varying(opAlltoallv, arguments(native.Alltoall, send, recv, 0, 0), sendCounts, recvCounts)
}

func (c *Comm) varying(op *call.Op, given native.Collective, sendCounts, recvCounts []int) error {
	k := &given
	return c.object().Do(op.Over(max(k.Send.Len, k.Recv.Len)), func(b *core.Base) error {
		out, in, err := planVarying(b, k, sendCounts, recvCounts)
		if err == nil && core.Checking() {
			err = useOf(b, k).Check()
		}
		if err != nil {
			return err
		}
		signature := &audit.Signature{Op: op, Root: k.Root, Type: k.Recv.Type}
		if k.Pattern == native.Allgather {
			signature.Count = hashOf(recvCounts)
		}
		if err := b.Announce(signature); err != nil {
			return err
		}
		if k.Pattern != native.Allgather {
			if err := b.Balance(flowsOf(b, k, out, in)); err != nil {
				return err
			}
		}
		return k.RunV(b.Handle, out, in)
	})
}

func planVarying(b *core.Base, k *native.Collective, sendCounts, recvCounts []int) (out, in native.Blocks, err error) {
	if err := b.CheckRank(errhandler.ErrRoot, "root", k.Root); err != nil {
		return out, in, err
	}
	switch k.Pattern {
	case native.Alltoall:
		if out, err = blocksOf(b, "send", k.Send.Len, sendCounts); err != nil {
			return out, in, err
		}
		in, err = blocksOf(b, "recv", k.Recv.Len, recvCounts)
		if k.InPlace = k.Send.Same(k.Recv) && slices.Equal(sendCounts, recvCounts); err == nil && !k.InPlace && k.Send.Overlaps(k.Recv) {
			err = errOverlap()
		}
	case native.Scatter:
		out, err = planUnequalBlocks(b, k, sendCounts)
	default:
		in, err = planUnequalBlocks(b, k, recvCounts)
	}
	return out, in, err
}

func planUnequalBlocks(b *core.Base, k *native.Collective, counts []int) (blocks native.Blocks, err error) {
	s := sidesOf(b, k)
	partName, wholeName := sideNames(k.Pattern)
	if k.Count = s.part.Len; !s.holdsWhole {
		s.whole.Len = 0
		return blocks, checkNarrow(partName, k.Count)
	}
	if blocks, err = blocksOf(b, wholeName, s.whole.Len, counts); err != nil {
		return blocks, err
	}
	if k.Count = counts[b.Rank]; s.part.Len != k.Count && !s.part.Same(*s.whole) {
		return blocks, core.Refuse(errhandler.ErrCount, "%s has %d elements, and this rank's count is %d", partName, s.part.Len, k.Count)
	}
	k.InPlace, err = s.place(int(blocks.Offsets[b.Rank]))
	return blocks, err
}

func checkNarrow(name string, length int) error {
	if length > math.MaxInt32 {
		return core.Refuse(errhandler.ErrCount, "%s has %d elements, and this call takes at most %d", name, length, math.MaxInt32)
	}
	return nil
}

func blocksOf(b *core.Base, name string, length int, counts []int) (native.Blocks, error) {
	if len(counts) != b.Size {
		return native.Blocks{}, core.Refuse(errhandler.ErrCount, "%s has %d counts for %d ranks", name, len(counts), b.Size)
	}
	blocks, total := native.Blocks{Counts: make([]int32, b.Size), Offsets: make([]int32, b.Size)}, 0
	for rank, count := range counts {
		if count < 0 || count > length-total {
			return blocks, core.Refuse(errhandler.ErrCount, "rank %d's count %d is outside 0..%d, which is left of %s", rank, count, length-total, name)
		}
		blocks.Counts[rank], blocks.Offsets[rank] = int32(count), int32(total)
		total += count
	}
	if total != length {
		return blocks, core.Refuse(errhandler.ErrCount, "%s has %d elements, and the counts add up to %d", name, length, total)
	}
	return blocks, checkNarrow(name, length)
}

// flowsOf lists what this rank sends to each rank, and expects from each.
func flowsOf(b *core.Base, k *native.Collective, out, in native.Blocks) audit.Flows {
	flows := audit.Flows{Rank: b.Rank, Sends: audit.Counts{Each: out.Counts}, Expects: audit.Counts{Each: in.Counts}}
	switch only := (audit.Counts{First: k.Root, Each: []int32{int32(k.Count)}}); k.Pattern {
	case native.Gather:
		flows.Sends = only
	case native.Scatter:
		flows.Expects = only
	default:
	}
	return flows
}
