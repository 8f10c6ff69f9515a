package comm

import (
	"cmp"
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// plan checks a collective's arguments, works out its count and whether it is in
// place, and empties the buffer that this rank does not use.
func (r *row) plan(b *core.Base, k *native.Collective, form native.Form) (err error) {
	element := k.Recv.Type
	switch {
	case element.Refused():
		return element.Check()
	case uint(k.Root) >= uint(b.Size):
		return b.CheckRank(errhandler.ErrRoot, "root", k.Root)
	case r.reduces && !k.Op.Reduces(element):
		return core.RefuseReduction(k.Op, element)
	}
	switch r.inPlace {
	case oneBuffer:
		k.Count = k.Recv.Len
	case sameSlice:
		err = r.planSameShape(b, k)
	case ownBlock, atStart:
		err = r.planPart(b, k)
	}
	if err == nil && r.reduces {
		err = b.CheckReduction(k.Op, k.Recv.Type, k.Send.Len)
	}
	if err == nil && form == native.Repeated && !native.HasPersistentCollectives() {
		err = b.RefuseForeign() // Its stand-in needs a copy of the communicator.
	}
	// Only a blocking reduction of whole buffers can go in pieces.
	if err == nil && (r.isCounted() || r.reduces && (form != native.Blocking || r.send != block)) {
		err = cmp.Or(checkFitsInt32("send", k.Send.Len), checkFitsInt32("recv", k.Recv.Len))
	}
	if err == nil && form == native.Blocking {
		err = b.CheckLevels(r.steps)
	}
	return err
}

// planSameShape is plan for a row whose two buffers have the same shape, such as Allreduce or Alltoall.
func (r *row) planSameShape(b *core.Base, k *native.Collective) error {
	k.Count = k.Send.Len
	switch {
	case r.send == counted:
		if err := cmp.Or(checkCounts(b, "send", k.Send.Len, k.SendCounts), checkCounts(b, "recv", k.Recv.Len, k.RecvCounts)); err != nil {
			return err
		}
		k.Count = 0
	case r.send == blocks && k.Send.Len%b.Size != 0:
		return core.Refuse(errhandler.ErrCount, "send has %d elements, which do not divide among %d ranks", k.Send.Len, b.Size)
	case r.root == rootReceives && b.Rank != k.Root:
		k.Recv.Len = 0
	case k.Send.Len != k.Recv.Len:
		return core.Refuse(errhandler.ErrCount, "send has %d elements and recv has %d", k.Send.Len, k.Recv.Len)
	case r.send == blocks:
		k.Count /= b.Size
	}
	if k.Send.Same(k.Recv) && slices.Equal(k.SendCounts, k.RecvCounts) {
		k.Placement = native.SendInPlace
	} else if k.Send.Overlaps(k.Recv) {
		return errOverlap()
	}
	return nil
}

// planPart is plan for a row with a part of one block and a whole of one block for each rank, such as Gather.
func (r *row) planPart(b *core.Base, k *native.Collective) error {
	part, whole, counts, placement := &k.Send, &k.Recv, k.RecvCounts, native.SendInPlace
	partName, wholeName := "send", "recv"
	if r.recv == block {
		part, whole, counts, placement = whole, part, k.SendCounts, native.RecvInPlace
		partName, wholeName = wholeName, partName
	}
	k.Count = part.Len
	if r.root != noRoot && b.Rank != k.Root {
		whole.Len, k.SendCounts, k.RecvCounts = 0, nil, nil
		return nil
	}
	same, offset := part.Same(*whole), 0
	if r.isCounted() {
		if err := checkCounts(b, wholeName, whole.Len, counts); err != nil {
			return err
		}
		k.Count = counts[b.Rank]
		if part.Len != k.Count && !same {
			return core.Refuse(errhandler.ErrCount, "%s has %d elements, and this rank's count is %d", partName, part.Len, k.Count)
		}
		offset = sum(counts[:b.Rank])
	} else {
		if same {
			k.Count /= b.Size
		}
		offset = b.Rank * k.Count
		if whole.Len != k.Count*b.Size {
			return core.Refuse(errhandler.ErrCount, "%s has %d elements, which is not %d blocks of the %d in %s", wholeName, whole.Len, b.Size, part.Len, partName)
		}
	}
	switch {
	case !part.Overlaps(*whole):
	case r.inPlace == ownBlock && (same || part.Is(*whole, offset)):
		k.Placement = placement
	case r.inPlace == atStart && part.Is(*whole, 0):
		k.Placement, part.Len = native.SendInPlace, whole.Len
	default:
		return errOverlap()
	}
	return nil
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

func checkFitsInt32(name string, length int) error {
	if length > math.MaxInt32 {
		return core.Refuse(errhandler.ErrCount, "%s has %d elements, and this call takes at most %d", name, length, math.MaxInt32)
	}
	return nil
}

func checkCounts(b *core.Base, name string, length int, counts []int) error {
	if len(counts) != b.Size {
		return core.Refuse(errhandler.ErrCount, "%s has %d counts for %d ranks", name, len(counts), b.Size)
	}
	left := length
	for rank, count := range counts {
		if uint(count) > uint(left) {
			return core.Refuse(errhandler.ErrCount, "rank %d's count %d is outside 0..%d, which is left of %s", rank, count, left, name)
		}
		left -= count
	}
	if left != 0 {
		return core.Refuse(errhandler.ErrCount, "%s has %d elements, and the counts add up to %d", name, length, length-left)
	}
	return nil
}
