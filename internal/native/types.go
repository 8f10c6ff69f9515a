package native

// #include "shim.h"
import "C"

import (
	"fmt"
	"reflect"
	"unsafe"
)

// Handle is a native communicator, window, file or message. Zero is none.
type Handle uintptr

// Kind is a kind of object that carries a handler.
type Kind int

// The kinds of object.
const (
	KindComm Kind = C.MPIGUARD_COMM
	KindWin  Kind = C.MPIGUARD_WIN
	KindFile Kind = C.MPIGUARD_FILE
)

// Our values for MPI's special ranks, tags and colors.
const (
	AnySource = C.MPIGUARD_ANY_SOURCE
	ProcNull  = C.MPIGUARD_PROC_NULL
	AnyTag    = C.MPIGUARD_ANY_TAG
	Undefined = C.MPIGUARD_UNDEFINED
)

// Type is an element type. Types that MPI cannot tell apart, such as int and int64, are one.
type Type uint8

// The element types. Checkpoint files store these numbers.
const (
	Int8 Type = iota
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	Bool
)

var typeNames = [...]string{
	"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64", "complex64", "complex128", "bool",
}

// sizeShifts has a row for every Type, which saves the check of the index.
var sizeShifts = [256]uint8{
	Int16: 1, Int32: 2, Int64: 3, Uint16: 1, Uint32: 2, Uint64: 3, Float32: 2, Float64: 3, Complex64: 3, Complex128: 4,
}

// wide is 1 where int has 64 bits, and 0 where it has 32.
const wide = Type(unsafe.Sizeof(0) / 8)

var typeOfKind = [...]Type{
	reflect.Bool: Bool, reflect.Int: Int32 + wide, reflect.Uint: Uint32 + wide, reflect.Uintptr: Uint32 + wide,
	reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64,
	reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64,
	reflect.Float32: Float32, reflect.Float64: Float64, reflect.Complex64: Complex64, reflect.Complex128: Complex128,
}

// TypeOf returns the element type of the scalar T.
func TypeOf[T any]() Type {
	var zero T
	return typeOfKind[reflect.ValueOf(zero).Kind()] // Unlike TypeFor, this makes no indirect call.
}

func (t Type) shift() uint8 { return sizeShifts[t] & 7 }

// Size returns the bytes of one element.
func (t Type) Size() int { return 1 << t.shift() }

// Count returns the whole elements in so many bytes.
func (t Type) Count(bytes int) int { return bytes >> t.shift() }

// Divides tells whether so many bytes are a whole number of elements.
func (t Type) Divides(bytes int) bool { return bytes&(t.Size()-1) == 0 }

func (t Type) String() string { return typeNames[t] }

// Op is a reduction. Zero is none.
type Op int

// The predefined reductions.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	LogicalAnd
	LogicalOr
	LogicalXor
	BitAnd
	BitOr
	BitXor
	Replace
	NoOp
)

var opNames = [...]string{
	"none", "Sum", "Prod", "Min", "Max", "LogicalAnd", "LogicalOr", "LogicalXor", "BitAnd", "BitOr", "BitXor", "Replace", "NoOp",
}

func (o Op) String() string {
	if o < Sum || o > NoOp {
		return fmt.Sprintf("Op(%d)", int(o))
	}
	return opNames[o]
}

// Buffer is a slice of scalars without its Go type.
type Buffer struct {
	Ptr  unsafe.Pointer
	Len  int
	Type Type
}

// BufferOf describes a slice of scalars.
func BufferOf[T any](s []T) Buffer {
	return Buffer{unsafe.Pointer(unsafe.SliceData(s)), len(s), TypeOf[T]()}
}

// Beside describes a slice whose elements are like those of other.
func Beside[T any](other Buffer, s []T) Buffer {
	return Buffer{unsafe.Pointer(unsafe.SliceData(s)), len(s), other.Type}
}

// Size returns the buffer's length in bytes.
func (b Buffer) Size() int { return b.Len << b.Type.shift() }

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

func (h Handle) c() C.mpiguard_handle { return C.mpiguard_handle(h) }

// Status describes a message.
type Status struct{ Source, Tag, Bytes int }

func statusOf(s C.mpiguard_status) (Status, error) {
	return Status{int(s.source), int(s.tag), int(s.bytes)}, check(s.code)
}

func flag(b bool) C.int {
	if b {
		return 1
	}
	return 0
}
