package native

// #include "shim.h"
import "C"

import (
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/calls/pin"
)

// Buffer is a slice without its Go type.
type Buffer struct {
	Ptr  unsafe.Pointer
	Len  int
	Type Type
}

// BufferOf describes a slice.
func BufferOf[T any](s []T) Buffer {
	return Buffer{unsafe.Pointer(unsafe.SliceData(s)), len(s), TypeOf[T]()}
}

// ScalarsOf is BufferOf for a slice of scalars. It is short enough to inline.
func ScalarsOf[T any](s []T) Buffer {
	return Buffer{unsafe.Pointer(unsafe.SliceData(s)), len(s), ScalarOf[T]()}
}

// BufferLike is BufferOf for a slice whose elements are those of other.
func BufferLike[T any](other Buffer, s []T) Buffer {
	return Buffer{unsafe.Pointer(unsafe.SliceData(s)), len(s), other.Type}
}

// Size returns the buffer's length in bytes.
func (b Buffer) Size() int { return b.Len * b.Type.Size() }

// Bytes returns the buffer's memory.
func (b Buffer) Bytes() []byte { return unsafe.Slice((*byte)(b.Ptr), b.Size()) }

// Is tells whether b is the elements of other that start at offset.
func (b Buffer) Is(other Buffer, offset int) bool {
	return b.Len > 0 && uintptr(b.Ptr) == uintptr(other.Ptr)+uintptr(offset*b.Type.Size()) && offset+b.Len <= other.Len
}

// Same tells whether the buffers are one slice that is not empty.
func (b Buffer) Same(other Buffer) bool { return b.Len > 0 && b.Ptr == other.Ptr && b.Len == other.Len }

// Overlaps tells whether the buffers share any memory.
func (b Buffer) Overlaps(other Buffer) bool {
	p, q := uintptr(b.Ptr), uintptr(other.Ptr)
	return b.Len > 0 && other.Len > 0 && p < q+uintptr(other.Size()) && q < p+uintptr(b.Size())
}

func (b Buffer) chars() *C.char { return (*C.char)(b.Ptr) }

// count and code give the buffer as the library sees it.
func (b Buffer) count() C.int64_t { return C.int64_t(b.Type.scalars(b.Len)) }
func (b Buffer) code() C.int      { return C.int(b.Type.Code()) }

// Pin holds the buffer in place.
func (b Buffer) Pin() *pin.Pin { return pin.Hold(b.Ptr, b.Size()) }

// PinOrCopy is Pin for a buffer that the library uses once. The library must get the buffer that it returns.
func (b Buffer) PinOrCopy() (held *pin.Pin, given Buffer) {
	held, b.Ptr = pin.HoldOrCopy(b.Ptr, b.Size())
	return held, b
}
