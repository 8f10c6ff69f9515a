package file

import (
	"cmp"
	"math"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/block"
)

var opSetView = call.Define("SetView", call.Collective).Agreeing()

// Block is a box within an array whose last dimension varies fastest. In each
// dimension, it has Count of the array's Shape elements, from Start on.
type Block struct{ Shape, Start, Count []int }

// SetView makes this rank see only its block of an array of T, which starts at
// byteOffset in the file. Offsets then count the bytes of that block, and the
// block's end is the file's. The zero Block is all bytes from byteOffset on.
// Collective; MPI_File_set_view with MPI_Type_create_subarray.
func SetView[T any](f *File, byteOffset int64, block Block) error {
	element := native.TypeOf[T]()
	v := newView(byteOffset, element, block)
	return f.collective(opSetView, 0, func() error { return cmp.Or(element.Check(), v.check()) }, func(b *core.Base, _ valueRange) error {
		f.viewing.Lock()
		defer f.viewing.Unlock()
		shape := toInt32s(v.Shape)
		if v.capacity() == 0 {
			shape = nil // Libraries refuse an empty block, and nothing will go through it.
		}
		f.view = v
		return native.SetFileView(b.Handle, v.offset, int(v.Element), shape, toInt32s(v.Count), toInt32s(v.Start))
	})
}

func toInt32s(numbers []int) []int32 {
	narrowed := make([]int32, len(numbers))
	for i, n := range numbers {
		narrowed[i] = int32(n)
	}
	return narrowed
}

// view is the part of the file that this rank sees. The zero view, which a file has until SetView, is all of it.
type view struct {
	offset int64
	block.Block
}

func newView(offset int64, element native.Type, b Block) view {
	return view{offset, block.New(element.Size(), b.Shape, b.Start, b.Count)}
}

func (v view) check() error {
	if err := v.Check(math.MaxInt32); err != nil {
		return err
	}
	return checkOffset("offset", v.offset, int(v.ArrayBytes()))
}

// capacity returns the bytes that the view can hold.
func (v view) capacity() int64 {
	if len(v.Shape) == 0 {
		return math.MaxInt64 - v.offset
	}
	return v.Bytes()
}

// interleaves tells whether the block lies in more than one piece of the file.
func (v view) interleaves() bool {
	return len(v.Shape) > 1 && v.capacity() > 0 && v.place(v.capacity()-1)-v.place(0) >= v.capacity()
}

// place returns where in the file a byte of the view lies.
func (v view) place(at int64) int64 {
	if len(v.Shape) == 0 {
		return v.offset + at
	}
	return v.offset + v.Place(at)
}

// visible returns the bytes of the view that a file of the given size holds.
func (v view) visible(size int64) int64 {
	rest := max(size-v.offset, 0)
	if len(v.Shape) == 0 {
		return rest
	}
	return v.Before(rest)
}

// checkViewKnown refuses a view that foreign code has set, since we could not tell where it ends.
func (f *File) checkViewKnown() error {
	b := f.common.Base()
	if !b.Shared() || f.view.Element != 0 {
		return nil
	}
	_, plain, err := native.FileLayout(b.Handle)
	if err == nil && !plain {
		return core.Refuse(errhandler.ErrUnsupportedOperation, "foreign code has set a view; call SetView first")
	}
	return err
}
