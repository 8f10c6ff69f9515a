// Package item is the inside of a checkpoint's item, which package grid makes too.
package item

import (
	"reflect"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/block"
	"github.com/mpiguard/mpiguard/internal/native"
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
)

// Spec describes an item. Its functions are called at each Save and Load.
type Spec struct {
	Name   string
	Form   Form
	GoType reflect.Type
	Type   native.Type
	// Nil says that the item's pointer is.
	Nil bool
	// Memory returns this rank's elements.
	Memory func() native.Buffer
	// Block lies in Memory with so many Ghosts on each side.
	Block  block.Block
	Ghosts int
	// Resize gives a Share room for so many elements, and Decode reads an Encoded. Neither shows before keep.
	Resize func(elements int) (room native.Buffer, keep func())
	Decode func(data []byte) (keep func(), err error)
	Encode func() ([]byte, error)
}

// Single tells whether every rank has all of the item.
func (s *Spec) Single() bool { return s.Form == Value || s.Form == Encoded }

// Of describes an item whose elements memory returns.
func Of[T any](name string, form Form, memory func() []T) *Spec {
	return &Spec{Name: name, Form: form, GoType: reflect.TypeFor[T](), Type: native.TypeOf[T](), Memory: func() native.Buffer { return native.BufferOf(memory()) }}
}

// As makes a checkpoint.Item, whose only field is a pointer to a Spec. That field
// is not exported, and its package has no other way to take a Spec that users would not see.
func As[Item any](s *Spec) Item { return *(*Item)(unsafe.Pointer(&s)) }
