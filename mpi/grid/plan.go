package grid

import (
	"cmp"
	"context"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opNewPlan = call.Define("NewPlan", call.Collective).Agreeing()
	opPlanTo  = call.Define("PlanTo", call.Collective).Agreeing()
	opsRun    = defineRound("Run")
)

// Plan moves an array from one division into blocks to another, any number of times: it is a transpose, a gather,
// a slice, or a transfer between levels. The cells keep their coordinates, and the last axis varies fastest on both sides.
// Its failures go to the handler of the communicator that it was made on, which it may outlive.
type Plan[T any] struct {
	mover *mover
	// fromCells and toCells are the lengths that Run's slices must have.
	fromCells, toCells int
	busy               atomic.Bool
	// source and target are the fields of PlanTo, if they hold different cells. Their lengths are often equal, so those do not show a mix-up.
	source, target *Field[T]
	// from and to are the starts of an unfinished Run's slices.
	from, to *T
}

// NewPlan plans how the blocks that the ranks have become those that they want, for any type without pointers. Both are
// blocks of one array, and the zero Block is none. Wants may overlap, and need not cover the array. Haves that
// overlap, or a wanted cell that no rank has, are ErrDims on all ranks. Collective; MPI_Comm_dup.
func NewPlan[T any](c *comm.Comm, have, want file.Block) (*Plan[T], error) {
	return newPlan[T](c, opNewPlan, nil, side{Block: have}, side{Block: want})
}

// PlanTo is [NewPlan] from this field's block to another's, whose grid has the same shape and any layout. Run takes
// the two Data, or those of fields like them, and touches no ghost. Collective over this field's grid; MPI_Comm_dup.
func (f *Field[T]) PlanTo(to *Field[T]) (*Plan[T], error) {
	have := side{f.grid.Block(), f.stencil.Width}
	if to == nil || to.grid == nil {
		return newPlan[T](f.grid.comm, opPlanTo, core.Refuse(errhandler.ErrArg, "the other field is nil, or was not made by NewField"), have, side{})
	}
	p, err := newPlan[T](f.grid.comm, opPlanTo, nil, have, side{to.grid.Block(), to.stencil.Width})
	if err == nil && !reflect.DeepEqual(f.holds(), to.holds()) {
		p.source, p.target = f, to
	}
	return p, err
}

func newPlan[T any](c *comm.Comm, op *call.Op, refusal error, have, want side) (*Plan[T], error) {
	element := native.TypeOf[T]()
	var routing routing
	mover, err := newMover(c, op, "plan", func(b *core.Base) (err error) {
		routing, err = route(b, cmp.Or(refusal, element.Check()), element, have, want)
		return err
	})
	if err != nil {
		return nil, err
	}
	mover.prepare(opsRun, routing.moves, element, true)
	return &Plan[T]{mover: mover, fromCells: routing.from.Cells(), toCells: routing.to.Cells()}, nil
}

// Run fills to, which holds this rank's want, from the haves in the ranks' from. The slices must have just those
// cells (ErrCount), and may not overlap (ErrBuffer). It sends one message to each rank that wants cells of this one.
// If ctx ends first, Run returns the context's error and calls no handler. Both slices then still belong to the plan,
// until a further Run with the same slices has completed that move. Collective; stands for MPI_Alltoallw on subarray types.
func (p *Plan[T]) Run(ctx context.Context, from, to []T) error {
	if p == nil || p.mover == nil {
		return failNilPlan(opsRun.wait.Name)
	}
	ended, failure := p.run(ctx, from, to)
	return cmp.Or(p.mover.fail(opsRun.wait.Name, failure), ended)
}

func (p *Plan[T]) run(ctx context.Context, from, to []T) (ended, failure error) {
	if !p.busy.CompareAndSwap(false, true) {
		return nil, errPlanBusy()
	}
	defer p.busy.Store(false)
	c, resumes := p.mover, p.mover.isOpen()
	if err := cmp.Or(c.checkNotFreed(), p.checkSlices(from, to, resumes)); err != nil {
		return nil, err
	}
	ended, failure = c.await(ctx, opsRun.wait, func() {
		if !resumes {
			p.from, p.to = unsafe.SliceData(from), unsafe.SliceData(to)
			c.start(bytesOf(from), bytesOf(to))
		}
	})
	if !c.isOpen() {
		p.from, p.to = nil, nil
	}
	return ended, failure
}

func (p *Plan[T]) checkSlices(from, to []T, resumes bool) error {
	use := audit.Use{Reads: native.BufferOf(from), Writes: native.BufferOf(to)}
	switch {
	case len(from) != p.fromCells || len(to) != p.toCells:
		return core.Refuse(errhandler.ErrCount, "from and to have %d and %d elements, and this rank's plan needs %d and %d", len(from), len(to), p.fromCells, p.toCells)
	case use.Reads.Overlaps(use.Writes):
		return core.Refuse(errhandler.ErrBuffer, "from and to overlap")
	case p.source != nil && use.Reads.Same(native.BufferOf(p.target.Data)) && use.Writes.Same(native.BufferOf(p.source.Data)):
		return core.Refuse(errhandler.ErrBuffer, "from and to are the two fields' Data in the wrong order; a plan goes one way, so make a second for the way back")
	case resumes && (len(from) > 0 && &from[0] != p.from || len(to) > 0 && &to[0] != p.to):
		return core.Refuse(errhandler.ErrBuffer, "the last Run was cut short, and must first be completed with the same slices")
	case core.Checking():
		return use.Check()
	}
	return nil
}

// Free ends the plan. While a Run is cut short and not completed, it is ErrRequest. Collective; MPI_Comm_free.
func (p *Plan[T]) Free() error {
	if p == nil || p.mover == nil {
		return failNilPlan("Free")
	}
	if !p.busy.CompareAndSwap(false, true) {
		return p.mover.fail("Free", errPlanBusy())
	}
	defer p.busy.Store(false)
	return p.mover.free()
}

func errPlanBusy() error { return core.Refuse(errhandler.ErrBusy, "another goroutine is using it") }

func failNilPlan(op string) error {
	return core.ObjectOf[*comm.Comm](nil).Fail(op, core.Refuse(errhandler.ErrRequest, "the plan is nil, or was not made by NewPlan"))
}
