package file

import (
	"math"
	"math/bits"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var opSetView = call.Define("SetView", call.Collective)

// Block is a box within an array whose last dimension varies fastest. In each
// dimension, it has Count of the array's Shape elements, from Start on.
type Block struct{ Shape, Start, Count []int }

// SetView makes this rank see only its block of an array of T, which starts at
// byteOffset in the file. Offsets then count the bytes of that block, and the
// block's end is the file's. The zero Block is all bytes from byteOffset on.
// Collective; MPI_File_set_view with MPI_Type_create_subarray.
func SetView[T comm.Elem](f *File, byteOffset int64, block Block) error {
	v := view{byteOffset, int64(native.TypeOf[T]().Size()), Block{slices.Clone(block.Shape), slices.Clone(block.Start), slices.Clone(block.Count)}}
	return f.collective(opSetView, 0, v.check, func(b *core.Base, _ span) error {
		f.viewing.Lock()
		defer f.viewing.Unlock()
		shape := narrow(v.Shape)
		if v.capacity() == 0 {
			shape = nil // Libraries refuse an empty block, and nothing will go through it.
		}
		f.view = v
		return native.SetFileView(b.Handle, v.offset, int(v.element), shape, narrow(v.Count), narrow(v.Start))
	})
}

func narrow(numbers []int) []int32 {
	narrowed := make([]int32, len(numbers))
	for i, n := range numbers {
		narrowed[i] = int32(n)
	}
	return narrowed
}

// view is zero until SetView.
type view struct {
	offset, element int64
	Block
}

func (v view) check() error {
	if len(v.Start) != len(v.Shape) || len(v.Count) != len(v.Shape) {
		return core.Refuse(errhandler.ErrDims, "Shape, Start and Count have %d, %d and %d dimensions", len(v.Shape), len(v.Start), len(v.Count))
	}
	bytes := uint64(v.element)
	for i, extent := range v.Shape {
		if extent < 0 || extent > math.MaxInt32 || v.Count[i] < 0 || v.Start[i] < 0 || v.Start[i] > extent-v.Count[i] {
			return core.Refuse(errhandler.ErrArg, "in dimension %d, %d elements from %d on do not fit an extent of %d, which is at most %d",
				i, v.Count[i], v.Start[i], extent, math.MaxInt32)
		}
		var over uint64
		if over, bytes = bits.Mul64(bytes, uint64(extent)); over != 0 || bytes > math.MaxInt64 {
			return core.Refuse(errhandler.ErrArg, "an array of shape %v is larger than any file", v.Shape)
		}
	}
	return checkOffset("offset", v.offset, int(bytes))
}

// capacity returns the bytes that the view can hold.
func (v view) capacity() int64 {
	if len(v.Shape) == 0 {
		return math.MaxInt64 - v.offset
	}
	bytes := v.element
	for _, count := range v.Count {
		bytes *= int64(count)
	}
	return bytes
}

// visible returns the bytes of the view that a file of the given size holds.
func (v view) visible(size int64) int64 {
	rest, block := max(size-v.offset, 0), v.capacity()
	if len(v.Shape) == 0 || block == 0 {
		return min(rest, block)
	}
	stride := v.element
	for _, extent := range v.Shape {
		stride *= int64(extent)
	}
	var seen int64
	for i, extent := range v.Shape {
		stride, block = stride/int64(extent), block/int64(v.Count[i])
		whole := rest/stride - int64(v.Start[i])
		seen += min(max(whole, 0), int64(v.Count[i])) * block
		if whole < 0 || whole >= int64(v.Count[i]) {
			return seen
		}
		rest %= stride
	}
	return seen + rest
}

// checkViewKnown refuses a view that foreign code has set, since we could not tell where it ends.
func (f *File) checkViewKnown() error {
	b := f.common.Base()
	if !b.Shared() || f.view.element != 0 {
		return nil
	}
	_, plain, err := native.FileLayout(b.Handle)
	if err == nil && !plain {
		return core.Refuse(errhandler.ErrUnsupportedOperation, "foreign code has set a view; call SetView first")
	}
	return err
}
