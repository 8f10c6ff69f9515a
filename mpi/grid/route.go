package grid

import (
	"cmp"
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/block"
)

// maxPlanAxes is as many as a checkpoint's Block can have.
const maxPlanAxes = 32

// side is what a rank has or wants in a plan, and the ghosts around that in its slice.
type side struct {
	file.Block
	ghosts int
}

func (s side) isNone() bool { return len(s.Shape)+len(s.Start)+len(s.Count) == 0 }

func (s side) check(what string, element native.Type) error {
	if s.isNone() {
		return nil
	}
	if len(s.Shape) > maxPlanAxes {
		return refuseDims("%s has %d dimensions, and the most is %d", what, len(s.Shape), maxPlanAxes)
	}
	if err := block.New(element.Size(), s.Shape, s.Start, s.Count).Check(math.MaxInt); err != nil {
		failure := core.CallError("", "", err)
		return core.Refuse(failure.Class, "%s: %w", what, failure.Err)
	}
	return nil
}

func (s side) box(axes int) boxes.Box {
	if s.isNone() {
		return boxes.Whole(make([]int, axes))
	}
	return boxes.Box{Start: s.Start, Count: s.Count}.Clone()
}

// routing is a rank's moves in a plan, between two slices that hold these cells.
type routing struct {
	moves    boxes.Moves
	from, to boxes.Box
}

// route finds who overlaps whom, inside a collective on b. A refusal on any rank is the error of all.
func route(b *core.Base, refusal error, element native.Type, have, want side) (routing, error) {
	shape, err := agreeOnShape(b, cmp.Or(refusal, have.check("have", element), want.check("want", element)), element, have, want)
	if err == nil {
		err = b.EnsureInternalComm()
	}
	if err != nil {
		return routing{}, err
	}
	had, wanted := have.box(len(shape)), want.box(len(shape))
	overlaps, badCell, err := boxes.Match(boxes.CommTeam{Handle: b.InternalComm(), Rank: b.Rank, Size: b.Size}, shape, []boxes.Box{had}, []boxes.Box{wanted})
	if err != nil {
		return routing{}, b.RevokeInternalCommAfter(err)
	}
	if err := b.ShareError(b.Handle, describeBadCell(b, badCell)); err != nil {
		return routing{}, err
	}
	from, to := had.Grown(have.ghosts), wanted.Grown(want.ghosts)
	return routing{boxes.MovesOf(b.Rank, overlaps, []boxes.Box{from}, []boxes.Box{to}), from, to}, nil
}

// agreeOnShape returns the array's shape, also on a rank that has and wants nothing.
func agreeOnShape(b *core.Base, refusal error, element native.Type, have, want side) ([]int, error) {
	own := have.Shape
	if have.isNone() {
		own = want.Shape
	} else if !want.isNone() && !slices.Equal(have.Shape, want.Shape) {
		refusal = cmp.Or(refusal, refuseDims("have and want are blocks of arrays of %v and %v, and must be of one", have.Shape, want.Shape))
	}
	largest := make([]int, 1+maxPlanAxes)
	largest[0] = copy(largest[1:], own)
	if err := native.Combine(b.Handle, largest, native.Max); err != nil {
		return nil, err
	}
	shape := largest[1:][:max(largest[0], 1)]
	if len(own) == 0 {
		own = shape
	}
	return shape, b.CompareArguments(refusal, "the shape or the type", append([]int{int(element.Hash())}, own...)...)
}

func describeBadCell(b *core.Base, badCell *boxes.BadCell) error {
	switch {
	case badCell == nil:
		return nil
	case badCell.IsGap():
		return refuseDims("rank %d wants the cell %v, which no rank has", b.Members[badCell.Ranks[0]], badCell.Cell)
	}
	return refuseDims("the haves of ranks %d and %d overlap, as both have the cell %v", b.Members[badCell.Ranks[0]], b.Members[badCell.Ranks[1]], badCell.Cell)
}
