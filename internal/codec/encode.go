package codec

import (
	"bytes"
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
	// longRun is the bytes from which memory is referred to, and not copied.
	longRun = 64 << 10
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

	// objects holds the numbers of those that may come again, and count is the next number.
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
	if e.done == nil && cap(e.data) <= longRun && e.count <= fewObjects {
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

// parts puts the descriptions in front. The samples of concrete types vary between processes, so a digest does without.
func (e *encoder) parts(withSamples bool) Parts {
	short := e.done == nil && len(e.data) < longRun
	description := e.root.description()
	front := make([]byte, 0, len(header)+len(description)+2*alignment+min(len(e.data), longRun))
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

// run adds memory that lives as long as the value.
func (e *encoder) run(memory []byte) {
	if len(memory) < longRun || e.sorting {
		e.data = append(e.data, memory...)
		return
	}
	e.endPiece()
	e.done, e.doneBytes = append(e.done, memory), e.doneBytes+len(memory)
}

func (e *encoder) endPiece() {
	e.done, e.doneBytes = append(e.done, e.data), e.doneBytes+len(e.data)
	e.data = e.data[len(e.data):]
}

func memoryAt(at unsafe.Pointer, bytes int) []byte { return unsafe.Slice((*byte)(at), bytes) }

// valueAt reaches unexported fields too.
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
		e.run(unsafe.Slice(unsafe.StringData(text), len(text)))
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
	e.run(memoryAt(v.UnsafePointer(), v.Len()*int(s.elem.goType.Size())))
	return nil
}

// isNew writes the mark of a pointer, slice or map.
func (e *encoder) isNew(s *shape, v reflect.Value) bool {
	o := object{address: v.UnsafePointer(), goType: s.goType}
	switch s.kind {
	case kindSlice:
		o.length, o.capacity = v.Len(), v.Cap()
	case kindMap:
		o.goType = nil // One map may go by several names.
	default:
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

// entries writes a map in the order of its keys' encodings, so that equal maps give equal bytes.
func (e *encoder) entries(s *shape, m reflect.Value) error {
	length := m.Len()
	keys := reflect.MakeSlice(reflect.SliceOf(s.key.goType), length, length)
	values := reflect.MakeSlice(reflect.SliceOf(s.elem.goType), length, length)
	sorter, order, edges := encoder{sorting: true, maxBytes: e.maxBytes}, make([]int, length), make([]int, length+1)
	for i, entry := 0, m.MapRange(); entry.Next(); i++ {
		keys.Index(i).SetIterKey(entry)
		values.Index(i).SetIterValue(entry)
		if err := sorter.encode(s.key, s.key.element(keys.UnsafePointer(), i)); err != nil {
			return err
		}
		order[i], edges[i+1] = i, len(sorter.data)
	}
	compare := func(a, b int) int {
		return bytes.Compare(sorter.data[edges[a]:edges[a+1]], sorter.data[edges[b]:edges[b+1]])
	}
	slices.SortFunc(order, compare)
	for i := 1; i < length; i++ {
		if compare(order[i-1], order[i]) != 0 {
			continue
		}
		if s.key.arrivesEqual(s.key.element(keys.UnsafePointer(), order[i])) {
			return errEqualKeys(s.goType)
		}
		e.mayVary = true
	}
	e.number(length)
	for _, i := range order {
		if err := e.encode(s.key, s.key.element(keys.UnsafePointer(), i)); err != nil {
			return err
		}
		if err := e.encode(s.elem, s.elem.element(values.UnsafePointer(), i)); err != nil {
			return err
		}
	}
	return nil
}

// arrivesEqual tells whether a key would be equal to another with the same encoding. A NaN or a pointer would not.
func (s *shape) arrivesEqual(at unsafe.Pointer) bool {
	switch v := s.valueAt(at); s.kind {
	case kindStruct:
		return all(len(s.fields), func(i int) bool { return s.fields[i].arrivesEqual(unsafe.Add(at, s.fields[i].offset)) })
	case kindArray:
		return all(s.length, func(i int) bool { return s.elem.arrivesEqual(s.elem.element(at, i)) })
	case kindPointer, kindInterface:
		return v.IsNil()
	default:
		return v.Equal(v)
	}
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
