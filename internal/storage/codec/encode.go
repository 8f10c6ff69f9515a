package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// A pointer, slice or map starts with one of these. The value itself is object 0, and each new one gets the next number.
const (
	markNil = iota
	markNew
	markObject // plus the number of an earlier object
)

const (
	// longMemory is the bytes from which memory is referred to, and not copied.
	longMemory = 64 << 10
	// alignedFrom is the elements from which a slice starts at a multiple of alignment, so that it can be used where it arrives.
	alignedFrom = 4096
	alignment   = 8
	// fewObjects is the most for which an encoder or a decoder keeps its room.
	fewObjects = 64
)

var (
	errTooDeep  = fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	errTooLarge = errors.New("it takes more than 2 GiB, and more than the setting value_limit")
)

// object identifies what a pointer, slice or map refers to.
type object struct {
	address          unsafe.Pointer
	length, capacity int
	goType           reflect.Type
}

type encoder struct {
	root *shape
	// The encoding so far is the pieces in done, which have doneBytes, and then data.
	done      Parts
	doneBytes int
	data      []byte
	maxBytes  int

	// objects holds the number of each pointer, slice and map that may be met again, and count is the next number.
	objects map[object]int
	count   int
	regions []region
	// concrete lists the types that were met in interfaces.
	concrete []*concreteType
	depth    int
	// sorting says that the encoding only serves to order a map's keys.
	sorting bool
	// mayVary says that a type has encoded itself, or that a map has keys without an order.
	mayVary bool
}

var encoders = sync.Pool{New: func() any { return &encoder{objects: map[object]int{}} }}

func newEncoder() *encoder {
	e := encoders.Get().(*encoder)
	e.maxBytes = max(leastMaxBytes, int(allowedBytes.Load()))
	return e
}

// release keeps the encoder for the next small value.
func (e *encoder) release() {
	if e.done == nil && cap(e.data) <= longMemory && e.count <= fewObjects {
		clear(e.objects)
		*e = encoder{data: e.data[:0], objects: e.objects, regions: e.regions[:0]}
		encoders.Put(e)
	}
}

func (e *encoder) encodeRoot(pointer reflect.Value) error {
	s, err := shapeOf(pointer.Type())
	if err != nil {
		return err
	}
	e.root = s.elem
	if !e.root.refers {
		return e.encode(e.root, pointer.UnsafePointer())
	}
	e.add(object{address: pointer.UnsafePointer(), goType: s.goType}, s)
	if err := e.encode(s.elem, pointer.UnsafePointer()); err != nil {
		return err
	}
	e.appendLinks()
	return nil
}

// parts returns the whole encoding, with the descriptions in front. The samples of concrete types vary between processes, so a digest leaves them out.
func (e *encoder) parts(withSamples bool) Parts {
	short := e.done == nil && len(e.data) < longMemory
	description := e.root.description()
	front := make([]byte, 0, len(header)+len(description)+2*alignment+min(len(e.data), longMemory))
	front = binary.AppendUvarint(appendText(append(front, header...), description), uint64(len(e.concrete)))
	for _, c := range e.concrete {
		front = c.appendTo(front, withSamples)
	}
	if short {
		return Parts{append(append(front, 0), e.data...)}
	}
	data := e.data
	e.data = nil
	return slices.Concat(Parts{appendPadding(front, 0)}, e.done, Parts{data})
}

func appendPadding(data []byte, before int) []byte {
	padding := -(before + len(data) + 1) & (alignment - 1)
	return append(append(data, byte(padding)), make([]byte, padding)...)
}

func (e *encoder) number(n int) { e.data = binary.AppendUvarint(e.data, uint64(n)) }

// addMemory adds memory that lives as long as the value. If it is long, it becomes a piece of its own and is not copied.
func (e *encoder) addMemory(memory []byte) {
	if len(memory) < longMemory || e.sorting {
		e.data = append(e.data, memory...)
		return
	}
	e.done, e.doneBytes = append(e.done, e.data, memory), e.doneBytes+len(e.data)+len(memory)
	e.data = e.data[len(e.data):]
}

func memoryAt(at unsafe.Pointer, bytes int) []byte { return unsafe.Slice((*byte)(at), bytes) }

// valueAt returns the value at an address. Unlike one from reflect's Field, it can be set even if it is an unexported field.
func (s *shape) valueAt(at unsafe.Pointer) reflect.Value { return reflect.NewAt(s.goType, at).Elem() }

func (s *shape) element(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, uintptr(i)*s.goType.Size())
}

func (e *encoder) encode(s *shape, at unsafe.Pointer) (err error) {
	switch {
	case s.flat || s.kind == kindBool:
		e.data = append(e.data, memoryAt(at, int(s.goType.Size()))...)
	case s.kind == kindString:
		text := *(*string)(at)
		e.number(len(text))
		e.addMemory(unsafe.Slice(unsafe.StringData(text), len(text)))
	case s.kind == kindStruct && len(s.fields) == 0, s.kind == kindArray && s.length == 0:
		e.number(0)
	case s.kind == kindStruct:
		for _, f := range s.fields {
			if err := e.encode(f.shape, unsafe.Add(at, f.offset)); err != nil {
				return inField(f.name, err)
			}
		}
	case s.kind == kindArray:
		err = e.elements(s.elem, at, s.length)
	case s.kind == kindGob || s.kind == kindBinary:
		var own []byte
		own, err = encodeOwn(s.kind, reflect.NewAt(s.goType, at))
		e.data, e.mayVary = appendText(e.data, own), e.mayVary || !s.hasStableEncoding()
	case e.depth == maxDepth:
		err = errTooDeep
	default:
		e.depth++
		err = e.reference(s, s.valueAt(at))
		e.depth--
	}
	if err == nil && e.doneBytes+len(e.data) > e.maxBytes {
		return errTooLarge
	}
	return err
}

func (e *encoder) elements(s *shape, first unsafe.Pointer, length int) error {
	for i := range length {
		if err := e.encode(s, s.element(first, i)); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) reference(s *shape, v reflect.Value) error {
	switch {
	case v.IsNil():
		e.number(markNil)
		return nil
	case e.sorting && (s.kind == kindSlice || s.kind == kindMap || e.depth > 2):
		return nil // A key that is a pointer may lead to the whole value.
	case s.kind == kindInterface:
		return e.inInterface(v.Elem())
	case !e.isNew(s, v):
		return nil
	case s.kind == kindPointer:
		return e.encode(s.elem, v.UnsafePointer())
	case s.kind == kindMap:
		return e.entries(s, v)
	}
	e.number(v.Len())
	if v.Len() >= alignedFrom {
		e.data = appendPadding(e.data, e.doneBytes)
	}
	if !s.elem.flat {
		return e.elements(s.elem, v.UnsafePointer(), v.Len())
	}
	e.addMemory(memoryAt(v.UnsafePointer(), v.Len()*int(s.elem.goType.Size())))
	return nil
}

// isNew writes the mark of a pointer, slice or map, and tells whether its content must follow because it has not been met before.
func (e *encoder) isNew(s *shape, v reflect.Value) bool {
	o := object{address: v.UnsafePointer(), goType: s.goType}
	switch s.kind {
	case kindSlice:
		o.length, o.capacity = v.Len(), v.Cap()
	case kindMap:
		o.goType = nil // One map may go by several names.
	}
	if number, seen := e.objects[o]; seen {
		e.number(markObject + number)
		return false
	}
	if !e.sorting {
		e.add(o, s)
	}
	e.number(markNew)
	return true
}

func (e *encoder) add(o object, s *shape) {
	if s.kind != kindMap {
		e.addRegion(o, s)
	}
	if s.kind != kindSlice || o.length > 0 { // Empty slices may have one address by chance.
		e.objects[o] = e.count
	}
	e.count++
}

func (e *encoder) inInterface(v reflect.Value) error {
	place := slices.IndexFunc(e.concrete, func(c *concreteType) bool { return c.goType == v.Type() })
	if place < 0 {
		c, err := concreteTypeOf(v)
		if err != nil {
			return err
		}
		place, e.concrete = len(e.concrete), append(e.concrete, c)
	}
	if e.sorting {
		e.data = appendText(e.data, e.concrete[place].name)
	} else {
		e.number(1 + place)
	}
	addressable := reflect.New(v.Type())
	addressable.Elem().Set(v)
	return e.encode(e.concrete[place].shape, addressable.UnsafePointer())
}
