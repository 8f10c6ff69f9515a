package native

import "reflect"

// Type describes the elements of a buffer: a scalar, or a record, which is any
// other Go type. Types that MPI cannot tell apart, such as int and int64, are one.
//
// It is one word and no pointer, so that naming it in an error does not move the
// buffer to the heap. From the top, it holds the size, a flag for a type that
// cannot travel, the record's number, the size's logarithm, and the code of the
// scalar as which it travels.
type Type uint64

const (
	sizeShift   = 32
	refusedBit  = 1 << 31
	recordShift = 8
	recordMask  = 1<<32 - 1<<recordShift
)

// The scalars. Checkpoint files store their codes.
const (
	Int8       Type = 1<<sizeShift | 0<<4 | iota
	Int16      Type = 2<<sizeShift | 1<<4 | iota
	Int32      Type = 4<<sizeShift | 2<<4 | iota
	Int64      Type = 8<<sizeShift | 3<<4 | iota
	Uint8      Type = 1<<sizeShift | 0<<4 | iota
	Uint16     Type = 2<<sizeShift | 1<<4 | iota
	Uint32     Type = 4<<sizeShift | 2<<4 | iota
	Uint64     Type = 8<<sizeShift | 3<<4 | iota
	Float32    Type = 4<<sizeShift | 2<<4 | iota
	Float64    Type = 8<<sizeShift | 3<<4 | iota
	Complex64  Type = 8<<sizeShift | 3<<4 | iota
	Complex128 Type = 16<<sizeShift | 4<<4 | iota
	Bool       Type = 1<<sizeShift | 0<<4 | iota
)

// scalars is indexed by code.
var scalars = [...]struct {
	Type
	name string
}{
	{Int8, "int8"}, {Int16, "int16"}, {Int32, "int32"}, {Int64, "int64"}, {Uint8, "uint8"}, {Uint16, "uint16"}, {Uint32, "uint32"}, {Uint64, "uint64"},
	{Float32, "float32"}, {Float64, "float64"}, {Complex64, "complex64"}, {Complex128, "complex128"}, {Bool, "bool"},
}

// scalarOfKind has a row for every kind, which saves the check of the index.
var scalarOfKind = [32]Type{
	reflect.Bool: Bool, reflect.Int: Int64, reflect.Uint: Uint64, reflect.Uintptr: Uint64,
	reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64,
	reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64,
	reflect.Float32: Float32, reflect.Float64: Float64, reflect.Complex64: Complex64, reflect.Complex128: Complex128,
}

// ScalarOf returns the type of T if that is a scalar, and else zero.
func ScalarOf[T any]() Type { return scalarOfKind[reflect.TypeFor[T]().Kind()&31] }

// TypeOf returns the element type of T.
func TypeOf[T any]() Type {
	goType := reflect.TypeFor[T]()
	t := scalarOfKind[goType.Kind()&31]
	if t != 0 {
		return t
	}
	return recordOf(goType)
}

// Code numbers the scalar as which the type travels.
func (t Type) Code() uint8 { return uint8(t) & 15 }

// IsRecord tells whether the type is no scalar.
func (t Type) IsRecord() bool { return t&recordMask != 0 }

// IsUnsigned tells whether the type is an unsigned integer.
func (t Type) IsUnsigned() bool { return t == Uint8 || t == Uint16 || t == Uint32 || t == Uint64 }

// Refused tells whether Check fails.
func (t Type) Refused() bool { return t&refusedBit != 0 }

// Size returns the bytes of one element.
func (t Type) Size() int { return int(t >> sizeShift) }

// Count returns the whole elements in so many bytes.
func (t Type) Count(bytes int) int {
	if t.IsRecord() {
		return bytes / t.Size()
	}
	return bytes >> (t >> 4 & 7)
}

// Divides tells whether so many bytes are a whole number of elements.
func (t Type) Divides(bytes int) bool { return t.Count(bytes)*t.Size() == bytes }

// scalars returns as how many scalars so many elements travel.
func (t Type) scalars(elements int) int {
	if t.IsRecord() {
		return elements * t.Size()
	}
	return elements
}

// Hash is equal in all programs for types of one layout. It is zero for no type.
func (t Type) Hash() uint32 {
	if t.IsRecord() {
		return t.record().hash
	}
	return uint32(t.Code()) + uint32(min(t, 1))
}

func (t Type) String() string {
	if t.IsRecord() {
		return t.record().goType.String()
	}
	return scalars[t.Code()].name
}
