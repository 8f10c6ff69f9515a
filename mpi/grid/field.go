package grid

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/block"
	"github.com/mpiguard/mpiguard/internal/storage/item"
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

	geometry
	mover *mover
	// awaited are the ghosts that other ranks fill, and unfilled those that have an owner and are left out.
	awaited, unfilled nanWriter
	// startedData is the start of Data as it was when the exchange in progress began.
	startedData *T
}

// NewField returns a field of zeros, of any type without pointers. The stencil may be wider than a block, or
// than the array, and an empty block has its ghosts too. Collective; MPI_Comm_dup.
func NewField[T any](g *Grid, s Stencil) (*Field[T], error) {
	f, element := new(Field[T]), native.TypeOf[T]()
	var err error
	f.mover, err = newMover(g.comm, opNewField, "field", func(b *core.Base) error {
		refusal := cmp.Or(element.Check(), f.measure(g, s, element.Size()))
		return b.CompareArguments(refusal, "the stencil or the type", s.Width, boolToInt(s.Corners), int(element.Hash()))
	})
	if err != nil {
		return nil, err
	}
	f.Data = make([]T, f.cells)
	for _, along := range f.along[:f.axes] {
		f.Strides = append(f.Strides, along.stride)
	}

	halo := boxes.Halo{Division: g.division, Periodic: g.periodic, Width: s.Width, Corners: s.Corners}
	moves := halo.Moves(g.rank)
	f.mover.prepare(opsExchange, moves, element, false)
	var awaited []boxes.Box
	for sender, parts := range moves.Receives {
		for _, p := range parts {
			if sender != g.rank {
				awaited = append(awaited, p.Cells)
			}
		}
	}
	f.awaited, f.unfilled = newNaNWriter[T](f.holds(), awaited), newNaNWriter[T](f.holds(), halo.Unfilled(g.rank))
	g.fields = append(g.fields, f)
	return f, nil
}

func bytesOf[T any](cells []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(cells))), len(cells)*int(unsafe.Sizeof(cells[0])))
}

func (f *Field[T]) check() error {
	if len(f.Data) != f.cells {
		return cmp.Or(f.mover.checkNotFreed(), core.Refuse(errhandler.ErrCount, "Data has %d elements in place of %d", len(f.Data), f.cells))
	}
	return f.mover.checkNotFreed()
}

// SetName gives the field the name by which errors and reports know it, in place of
// the Go line that made it. Local; MPI_Comm_set_name.
func (f *Field[T]) SetName(name string) error {
	return f.mover.onOwnComm("SetName", func() error { return f.mover.ownComm.SetName(name) })
}

// Item is the field without its ghosts, as a [checkpoint.Block]. It stands for this field's
// Data as that is at each Save and Load, so it follows a swap of Data, and not a swap of two
// variables that point to fields. Local; no MPI call.
func (f *Field[T]) Item(name string) checkpoint.Item {
	spec := item.Of(name, item.Block, func() []T { return f.Data })
	spec.Block, spec.Ghosts = block.New(spec.Type.Size(), f.grid.shape, f.block.Start, f.block.Count), f.stencil.Width
	return item.As[checkpoint.Item](spec)
}

// Free ends the field's exchanges. Data stays. Collective; MPI_Comm_free.
func (f *Field[T]) Free() error {
	defer func() { // A handler may throw.
		if f.mover.freed.Load() {
			f.grid.fields = slices.DeleteFunc(f.grid.fields, func(other freer) bool { return other == freer(f) })
		}
	}()
	return f.mover.free()
}
