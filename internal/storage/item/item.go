// Package item describes what a checkpoint.Item saves and loads. It is a package of its own because package grid makes items too.
package item

import (
	"reflect"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/block"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// Form says how an item is spread over the ranks.
type Form uint8

// The forms, named after their constructors.
const (
	Array Form = iota
	Value
	Block
	Share
	Encoded
	PerRank
)

// Spec describes an item. Its functions are called at each Save and Load.
type Spec struct {
	Name   string
	Form   Form
	GoType reflect.Type
	Type   native.Type
	// HasNilPointer says that the program has given a nil pointer for the item, which Save and Load refuse.
	HasNilPointer bool
	// Memory returns this rank's elements.
	Memory func() native.Buffer
	// Block lies in Memory with so many Ghosts on each side.
	Block  block.Block
	Ghosts int
	// Resize gives a Share room for so many elements. The program's slice changes only when keep is called.
	Resize func(elements int) (room []byte, keep func())
	// Encoding is set for an Encoded and a PerRank, which have no Memory.
	Encoding *Encoding
}

// Encoding holds the functions of package codec, bound to one variable and its type.
type Encoding struct {
	Check  func() error
	Encode func() (codec.Parts, error)
	// Decode does not change the variable before keep.
	Decode          func(data []byte) (keep func(), err error)
	IsZero, MayVary func() bool
	Same            func(a, b []byte) (bool, error)
}

// IsReplicated tells whether every rank has all of the item.
func (s *Spec) IsReplicated() bool { return s.Form == Value || s.Form == Encoded }

// Of describes an item whose elements memory returns.
func Of[T any](name string, form Form, memory func() []T) *Spec {
	return &Spec{Name: name, Form: form, GoType: reflect.TypeFor[T](), Type: native.TypeOf[T](), Memory: func() native.Buffer { return native.BufferOf(memory()) }}
}

// OfVariable describes an item that is stored as the encoding of *v.
func OfVariable[T any](name string, form Form, v *T) *Spec {
	return &Spec{Name: name, Form: form, GoType: reflect.TypeFor[T](), Type: native.Uint8, HasNilPointer: v == nil, Encoding: &Encoding{
		Check:   codec.Check[T],
		Encode:  func() (codec.Parts, error) { return codec.EncodeParts(v) },
		Decode:  func(data []byte) (func(), error) { return codec.Prepare(data, v) },
		IsZero:  func() bool { return codec.IsZero(v) },
		MayVary: func() bool { return codec.MayVary(v) },
		Same:    codec.Same[T],
	}}
}

// As makes a checkpoint.Item, whose only field is a pointer to a Spec. That field
// is not exported, and its package has no other way to take a Spec that users would not see.
func As[Item any](s *Spec) Item { return *(*Item)(unsafe.Pointer(&s)) }
