package win

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unsafe"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// accessRange is what an access does to its target's elements, from Start up to End.
type accessRange struct {
	Name, Place string
	Access      native.Access
	Op          native.Op
	Start, End  int
	Origin      int
}

func (f accessRange) String() string {
	if f.Access == native.Accumulate {
		return fmt.Sprintf("the %s (%v) of rank %d at %s", f.Name, f.Op, f.Origin, f.Place)
	}
	return fmt.Sprintf("the %s of rank %d at %s", f.Name, f.Origin, f.Place)
}

// findConflicts ends a fence's epoch under check=strict: every rank looks at what is
// about to be done to its memory. It is collective, and gives all the same answer.
func (w *Win) findConflicts(b *core.Base, accesses []heldAccess) (conflict, err error) {
	byTarget, messages := map[int][]accessRange{}, map[int][]byte{}
	for _, a := range accesses {
		if a.inFenceEpoch {
			byTarget[a.target] = append(byTarget[a.target], a.accessRange)
		}
	}
	for target, ranges := range byTarget {
		messages[target] = wire.Encode(ranges)
	}
	received, err := boxes.CommTeam{Handle: b.InternalComm(), Rank: b.Rank, Size: b.Size}.DeliverBytes(messages)
	if err != nil {
		return nil, b.RevokeInternalCommAfter(err)
	}
	var incoming []accessRange
	for _, message := range received {
		ranges, _ := wire.Decode[[]accessRange](message)
		incoming = append(incoming, ranges...)
	}
	return b.Agree(b.InternalComm(), cmp.Or(conflictAmong(incoming), w.conflictWithStores(incoming)))
}

// conflictAmong finds two accesses to the same element. Only Gets may overlap, and Accumulates of one operation.
func conflictAmong(ranges []accessRange) error {
	slices.SortStableFunc(ranges, func(a, b accessRange) int { return cmp.Compare(a.Start, b.Start) })
	// The earlier ranges that reach into the next one all overlap without a conflict, so the one that ends last stands for them.
	var farthest accessRange
	for _, f := range ranges {
		if f.Start < farthest.End && (f.Access == native.Put || f.Access != farthest.Access || f.Op != farthest.Op) {
			return core.Refuse(errhandler.ErrRMAConflict, "%v and %v both use this rank's element %d between two fences", farthest, f, f.Start)
		}
		if f.End > farthest.End {
			farthest = f
		}
	}
	return nil
}

// conflictWithStores finds an access to elements that this rank has itself changed since the last Fence.
func (w *Win) conflictWithStores(ranges []accessRange) error {
	size, now := w.element.Size(), w.ownBytes()
	for _, f := range ranges {
		if !bytes.Equal(now[f.Start*size:f.End*size], w.atFence[f.Start*size:f.End*size]) {
			return core.Refuse(errhandler.ErrRMAConflict, "%v uses elements %d to %d, to which this rank has stored since its last Fence", f, f.Start, f.End-1)
		}
	}
	return nil
}

func (w *Win) ownBytes() []byte {
	return unsafe.Slice((*byte)(w.own.Base), w.parts.own.length*w.element.Size())
}
