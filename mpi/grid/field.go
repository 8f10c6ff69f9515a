package grid

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/block"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/item"
	"github.com/mpiguard/mpiguard/internal/native"
)

var opNewField = call.Define("NewField", call.Collective).Agreeing()

// Stencil says which ghost cells a [Field] needs.
type Stencil struct {
	// Width is the ghosts on each side of the block, along every axis.
	Width int
	// Corners adds those that are outside the block along more than one axis. Without it,
	// an exchange puts NaN into their floats, so that a stencil cannot use them unnoticed.
	Corners bool
}

// Field is this rank's block of an array, with ghost cells around it. An exchange
// fills the ghosts from the blocks that own them. It leaves alone those beyond an
// edge that is not periodic, which are free for boundary values.
type Field[T any] struct {
	// Data is the block and its ghosts, with the last axis varying fastest. Two fields
	// of one grid and stencil width may swap their Data between exchanges. Swap that, and
	// not the fields, since a [Field.Item] stays with its field.
	Data []T
	// Strides is the distance in Data between neighbours along each axis.
	Strides []int

	grid    *Grid
	block   file.Block
	width   int
	corners bool
	// cells is the length that Data must keep, and first the index of the block's first cell.
	cells, first int
	// line keeps the field's messages apart from all others.
	line               *comm.Comm
	batch              *comm.Batch
	outgoing, incoming []parcel[T]
	// wraps are the ghosts that this rank owns itself.
	wraps []struct{ ghosts, owned box }
	// awaited are the ghosts that other ranks fill, and unfilled those that have an owner and are left out.
	awaited, unfilled []box
	nan               *nanWriter[T]
	// exchanged says that an exchange has ever begun, and started that the last one is not complete.
	exchanged, started bool
	// startedData is the first cell of Data as it was then.
	startedData *T
}

// parcel is cells on their way to or from another rank.
type parcel[T any] struct {
	cells, packed box
	buf           []T
}

// NewField returns a field of zeros, of any type without pointers. A stencil that is
// wider than the narrowest block is ErrDims on all ranks. Collective; MPI_Comm_dup,
// MPI_Recv_init and MPI_Send_init.
func NewField[T any](g *Grid, s Stencil) (*Field[T], error) {
	f := &Field[T]{grid: g, block: g.Block(), width: s.Width, corners: s.Corners}
	err := objectOf(g.comm).Do(opNewField.Plain(), func(b *core.Base) error {
		if err := b.Announce(&audit.Signature{Op: opNewField}); err != nil {
			return err
		}
		element, corners := native.TypeOf[T](), 0
		if s.Corners {
			corners = 1
		}
		return b.Concur(cmp.Or(element.Check(), f.measure(element.Size())), "the stencil or the type", s.Width, corners, int(element.Hash()))
	})
	if err != nil {
		return nil, err
	}
	f.Data, f.nan = make([]T, f.cells), newNaNWriter[T]()
	if f.line, err = g.comm.Dup(); err != nil {
		return nil, err
	}
	if err := cmp.Or(f.line.SetName(strings.Replace(f.line.Name(), "Dup", "field", 1)), f.plan()); err != nil {
		return nil, err
	}
	g.fields = append(g.fields, f)
	return f, nil
}

// largestField is far beyond any host's memory, and keeps the arithmetic from overflowing.
const largestField = 1 << 46

func (f *Field[T]) measure(elementBytes int) error {
	f.Strides, f.cells = make([]int, len(f.block.Count)), 1
	for axis, count := range slices.Backward(f.block.Count) {
		switch narrowest := f.grid.shape[axis] / f.grid.ranks[axis]; {
		case f.width < 0:
			return core.Refuse(errhandler.ErrArg, "the stencil's width is %d", f.width)
		case f.width > narrowest:
			return core.Refuse(errhandler.ErrDims, "the stencil's width of %d is more than the %d cells that a block has along axis %d", f.width, narrowest, axis)
		case count+2*f.width > largestField/elementBytes/f.cells:
			return core.Refuse(errhandler.ErrNoMem, "a block of %v cells fits no host's memory", f.block.Count)
		}
		f.Strides[axis], f.cells = f.cells, f.cells*(count+2*f.width)
		f.first += f.width * f.Strides[axis]
	}
	return nil
}

// plan gives each direction its number as a tag, since one rank may lie in several.
func (f *Field[T]) plan() (err error) {
	var receives, sends []*comm.Request
	all := directions(len(f.Strides))
	for tag, d := range all {
		neighbour, crossings := f.grid.neighbour(d), d[0]*d[0]+d[1]*d[1]+d[2]*d[2]+d[3]*d[3]
		opposite := len(all) - 1 - tag
		switch {
		case neighbour == comm.ProcNull, crossings == 0, f.width == 0:
		case crossings > 1 && !f.corners:
			f.unfilled = append(f.unfilled, f.side(d, true).inLongLines())
		case neighbour == f.line.Rank():
			f.wraps = append(f.wraps, struct{ ghosts, owned box }{f.side(d, true), f.side(all[opposite], false)})
		default:
			in, out := newParcel[T](f.side(d, true)), newParcel[T](f.side(d, false))
			receive, receiveErr := comm.RecvInit(f.line, in.buf, neighbour, opposite)
			send, sendErr := comm.SendInit(f.line, out.buf, neighbour, tag)
			if err := cmp.Or(receiveErr, sendErr); err != nil {
				return err
			}
			f.awaited = append(f.awaited, in.cells.inLongLines())
			f.incoming, f.outgoing, receives, sends = append(f.incoming, in), append(f.outgoing, out), append(receives, receive), append(sends, send)
		}
	}
	f.batch, err = comm.NewBatch(append(receives, sends...)...)
	return err
}

// directions lists all steps of -1, 0 or 1 along each axis. Opposite ones are equally far from the middle.
func directions(axes int) []direction {
	if axes == 0 {
		return []direction{{}}
	}
	var all []direction
	for _, d := range directions(axes - 1) {
		for d[axes-1] = -1; d[axes-1] <= 1; d[axes-1]++ {
			all = append(all, d)
		}
	}
	return all
}

// side returns the ghosts in a direction, or else the block's own cells next to them.
func (f *Field[T]) side(d direction, ghosts bool) box {
	b := box{count: [maxAxes]int{1, 1, 1, 1}}
	for axis, count := range f.block.Count {
		first := f.width
		if d[axis] > 0 {
			first = count
		}
		if ghosts {
			first += d[axis] * f.width
		}
		if d[axis] != 0 {
			count = f.width
		}
		at := maxAxes - len(f.Strides) + axis
		b.first, b.count[at], b.strides[at] = b.first+first*f.Strides[axis], count, f.Strides[axis]
	}
	return b
}

func newParcel[T any](cells box) parcel[T] {
	return parcel[T]{cells, cells.packed(), make([]T, cells.cells())}
}

// Item is the field without its ghosts, as a [checkpoint.Block]. It stands for this field's
// Data as that is at each Save and Load, so it follows a swap of Data, and not a swap of two
// variables that point to fields. Local; no MPI call.
func (f *Field[T]) Item(name string) checkpoint.Item {
	spec := item.Of(name, item.Block, func() []T { return f.Data })
	spec.Block, spec.Ghosts = block.New(spec.Type.Size(), f.block.Shape, f.block.Start, f.block.Count), f.width
	return item.As[checkpoint.Item](spec)
}

// Free ends the field's exchanges. Data stays. Collective; MPI_Request_free and MPI_Comm_free.
func (f *Field[T]) Free() error {
	if f.batch != nil {
		// After a death the messages will never come, and their requests can be freed.
		if f.started && !objectOf(f.line).Base().Lost() {
			return f.refuse("Free", errhandler.ErrRequest, "the exchange has been started and not waited for")
		}
		if err := f.batch.Free(); err != nil {
			return err
		}
		f.batch, f.grid.fields = nil, slices.DeleteFunc(f.grid.fields, func(other freer) bool { return other == freer(f) })
	}
	return f.line.Free()
}
