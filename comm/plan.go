package comm

import (
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// plan checks a collective's arguments, works out its count and whether it is in
// place, and empties the buffer that this rank does not use.
func plan(b *core.Base, k *native.Collective) error {
	if err := b.CheckRank(errhandler.ErrRoot, "root", k.Root); err != nil {
		return err
	}
	switch k.Pattern {
	case native.Barrier, native.Bcast:
		k.Count = k.Recv.Len
		return nil
	case native.Gather, native.Allgather, native.Scatter:
		return planBlocks(b, k)
	case native.Alltoall:
		if k.Count = k.Send.Len / b.Size; k.Send.Len%b.Size != 0 {
			return core.Refuse(errhandler.ErrCount, "send has %d elements, which do not divide among %d ranks", k.Send.Len, b.Size)
		}
	default:
		if !core.Reduces(k.Op, k.Recv.Type) {
			return core.RefuseReduction(k.Op, k.Recv.Type)
		}
		if k.Count = k.Send.Len; k.Pattern == native.Reduce && b.Rank != k.Root {
			k.Recv.Len = 0
			return nil
		}
	}
	if k.Send.Len != k.Recv.Len {
		return core.Refuse(errhandler.ErrCount, "send has %d elements and recv has %d", k.Send.Len, k.Recv.Len)
	}
	if k.InPlace = k.Send.Same(k.Recv); !k.InPlace && k.Send.Overlaps(k.Recv) {
		return errOverlap()
	}
	return nil
}

// sides tells a gather's or scatter's buffer of one block from that of all blocks.
type sides struct {
	part, whole *native.Buffer
	// holdsWhole says that this rank uses whole.
	holdsWhole bool
}

func sidesOf(b *core.Base, k *native.Collective) sides {
	holdsWhole := k.Pattern == native.Allgather || b.Rank == k.Root
	if k.Pattern == native.Scatter {
		return sides{&k.Recv, &k.Send, holdsWhole}
	}
	return sides{&k.Send, &k.Recv, holdsWhole}
}

// place tells whether part, which belongs at offset, is there already.
func (s sides) place(offset int) (inPlace bool, err error) {
	inPlace = s.part.Same(*s.whole) || s.part.Is(*s.whole, offset)
	if !inPlace && s.part.Overlaps(*s.whole) {
		return false, errOverlap()
	}
	return inPlace, nil
}

func planBlocks(b *core.Base, k *native.Collective) (err error) {
	s := sidesOf(b, k)
	if k.Count = s.part.Len; !s.holdsWhole {
		s.whole.Len = 0
		return nil
	}
	if s.part.Same(*s.whole) {
		k.Count /= b.Size
	}
	if s.whole.Len != k.Count*b.Size {
		return errBlocks(k.Pattern, s.whole.Len, b.Size, s.part.Len)
	}
	k.InPlace, err = s.place(b.Rank * k.Count)
	return err
}

func errBlocks(pattern native.Pattern, whole, blocks, part int) error {
	partName, wholeName := sideNames(pattern)
	return core.Refuse(errhandler.ErrCount, "%s has %d elements, which is not %d blocks of the %d in %s", wholeName, whole, blocks, part, partName)
}

func sideNames(pattern native.Pattern) (part, whole string) {
	if pattern == native.Scatter {
		return "recv", "send"
	}
	return "send", "recv"
}
