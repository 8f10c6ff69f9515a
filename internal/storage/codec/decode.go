package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"unsafe"
)

// decoder fills a zero value.
type decoder struct {
	input
	totalBytes int
	// unreserved is the bytes that no allocation has counted on yet. It keeps the memory in proportion to the data.
	unreserved int
	// objects holds the pointers, slices and maps by their numbers, and met counts those that this reading has come to.
	// A second reading, which follows the links, uses the objects of the first again.
	objects        []readObject
	met            int
	root           unsafe.Pointer
	pointsToItself bool
	concrete       []*reader
	depth          int
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// release keeps the decoder for the next small value.
func (d *decoder) release() {
	if len(d.objects) <= fewObjects {
		clear(d.objects)
		*d = decoder{objects: d.objects[:0]}
		decoders.Put(d)
	}
}

func decodeRoot(data []byte, pointer reflect.Value) (pointsToItself bool, err error) {
	d := decoders.Get().(*decoder)
	defer d.release()
	d.rest, d.totalBytes, d.root = data[len(header):], len(data), pointer.UnsafePointer()
	s, err := shapeOf(pointer.Type())
	if err != nil {
		return false, err
	}
	r, err := s.elem.readerFor(d.text())
	if err != nil {
		return false, err
	}
	for range d.number() {
		concrete, err := readConcreteType(&d.input)
		if err != nil {
			return false, err
		}
		d.concrete = append(d.concrete, concrete)
	}
	d.text() // the padding
	err = d.valueAndLinks(r, pointer)
	if d.damaged {
		err = errDamaged
	}
	return d.pointsToItself, err
}

// valueAndLinks reads the value. If links follow it, it moves those objects into their places, and reads the value again to fill them.
func (d *decoder) valueAndLinks(r *reader, pointer reflect.Value) error {
	start := d.rest
	err := d.outermost(r, pointer)
	if err != nil || len(d.rest) == 0 {
		return err
	}
	links, err := d.readLinks()
	for i := 0; i < len(links) && err == nil; i++ {
		err = d.applyLink(links[i])
	}
	if err != nil {
		return err
	}
	d.rest = start
	return d.outermost(r, pointer)
}

func (d *decoder) outermost(r *reader, pointer reflect.Value) error {
	d.met, d.unreserved = 0, d.totalBytes
	given := func() reflect.Value { return pointer }
	switch {
	case r.stored.kind == r.local.kind:
		d.nextObject(r, given)
		return d.decode(r, d.root)
	case r.local.kind == kindPointer:
		pointer.Elem().Set(d.nextObject(r.elem, func() reflect.Value { return reflect.New(r.elem.local.goType) }))
		return d.decode(r.elem, pointer.Elem().UnsafePointer())
	case d.number() == markNil:
		return errors.New("it is a nil pointer")
	}
	d.nextObject(nil, given) // This stands for the variable that held the stored pointer.
	d.nextObject(r.elem, given)
	return d.decode(r.elem, d.root)
}

// nextObject returns the next object, which allocate makes on the first reading. It is filled afterwards, since it may refer to itself.
func (d *decoder) nextObject(elem *reader, allocate func() reflect.Value) reflect.Value {
	if d.met == len(d.objects) {
		o := readObject{value: allocate(), elem: elem}
		o.room = o.length()
		d.objects = append(d.objects, o)
	}
	d.met++
	return d.objects[d.met-1].value
}

func (d *decoder) isRoot(o readObject) bool { return o.value.UnsafePointer() == d.root }

// reserve counts so many things of so many bytes each against the data, and tells whether the data can hold them.
func (d *decoder) reserve(count, bytes int) bool {
	if count > d.unreserved/bytes {
		d.fail()
		return false
	}
	d.unreserved -= count * bytes
	return true
}

func (d *decoder) decode(r *reader, at unsafe.Pointer) (err error) {
	s := r.stored
	switch {
	case len(d.rest) < s.leastBytes:
		d.fail()
		return errDamaged
	case r.flat:
		copy(memoryAt(at, s.leastBytes), d.take(s.leastBytes))
	case s.kind.isNumber():
		widen(r.local.valueAt(at), d.take(s.length))
	case s.kind == kindBool:
		*(*bool)(at) = d.take(1)[0] != 0
	case s.kind == kindString:
		*(*string)(at) = string(d.text())
	case s.kind == kindStruct && len(s.fields) == 0, s.kind == kindArray && s.length == 0:
		d.take(1)
	case s.kind == kindStruct:
		return d.fields(r, at)
	case s.kind == kindArray:
		return d.elements(r.elem, at, s.length)
	case s.kind == kindGob || s.kind == kindBinary:
		r.local.valueAt(at).SetZero() // It may have been read before.
		return decodeOwn(s.kind, reflect.NewAt(r.local.goType, at), d.text())
	case d.depth == maxDepth:
		return errTooDeep
	default:
		d.depth++
		err = d.reference(r, r.local.valueAt(at))
		d.depth--
	}
	return err
}

// widen stores a number in v, whose type has the same kind and more bytes.
func widen(v reflect.Value, stored []byte) {
	var word [8]byte
	copy(word[:], stored)
	bits, unused := binary.LittleEndian.Uint64(word[:]), 64-8*len(stored)
	low, high := float64(math.Float32frombits(uint32(bits))), float64(math.Float32frombits(uint32(bits>>32)))
	switch {
	case v.CanInt():
		v.SetInt(int64(bits) << unused >> unused)
	case v.CanUint():
		v.SetUint(bits)
	case v.CanFloat():
		v.SetFloat(low)
	default:
		v.SetComplex(complex(low, high))
	}
}

func (d *decoder) fields(r *reader, at unsafe.Pointer) error {
	for _, f := range r.fields {
		place := unsafe.Add(at, f.offset)
		if f.dropped { // It is read all the same, since another field may point to something in it.
			place = reflect.New(f.local.goType).UnsafePointer()
		}
		if err := d.decode(f.reader, place); err != nil {
			return inField(f.name, err)
		}
	}
	return nil
}

func (d *decoder) elements(r *reader, first unsafe.Pointer, length int) error {
	for i := range length {
		if err := d.decode(r, r.local.element(first, i)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) reference(r *reader, v reflect.Value) error {
	mark := d.number()
	switch {
	case mark == markNil:
		return nil
	case r.stored.kind == kindInterface:
		return d.inInterface(mark-1, v)
	case mark >= markObject:
		return d.earlierObject(mark-markObject, v)
	case r.stored.kind == kindSlice:
		return d.slice(r.elem, v)
	case r.stored.kind == kindMap:
		return d.entries(r, v)
	case !d.reserve(1, r.elem.stored.leastBytes):
		return errDamaged
	}
	v.Set(d.nextObject(r.elem, func() reflect.Value { return reflect.New(r.elem.local.goType) }))
	return d.decode(r.elem, v.UnsafePointer())
}

func (d *decoder) earlierObject(number int, v reflect.Value) error {
	if number >= d.met {
		return errDamaged
	}
	object := d.objects[number].value
	if v.Kind() == reflect.Map && object.CanConvert(v.Type()) {
		object = object.Convert(v.Type())
	}
	if !object.Type().AssignableTo(v.Type()) {
		return fmt.Errorf("one stored object cannot be both a %v and a %v", object.Type(), v.Type())
	}
	v.Set(object)
	d.pointsToItself = d.pointsToItself || d.isRoot(d.objects[number])
	return nil
}

func (d *decoder) slice(elem *reader, v reflect.Value) error {
	length := d.number()
	if length >= alignedFrom {
		d.text() // the padding
	}
	if !d.reserve(length, elem.stored.leastBytes) {
		return errDamaged
	}
	bytes, first := length*elem.stored.leastBytes, unsafe.Pointer(unsafe.SliceData(d.rest))
	v.Set(d.nextObject(elem, func() reflect.Value {
		// A slice that lies in the data keeps all of them alive, so it must be a fair part of them.
		if elem.flat && bytes >= max(longMemory, d.totalBytes/8) && bytes <= len(d.rest) && uintptr(first)%alignment == 0 {
			return reflect.SliceAt(elem.local.goType, first, length)
		}
		return reflect.MakeSlice(v.Type(), length, length)
	}))
	if !elem.flat {
		return d.elements(elem, v.UnsafePointer(), length)
	}
	stored := d.take(bytes)
	if v.UnsafePointer() != first {
		copy(memoryAt(v.UnsafePointer(), bytes), stored)
	}
	return nil
}

func (d *decoder) entries(r *reader, v reflect.Value) error {
	length := d.number()
	if !d.reserve(length, r.key.stored.leastBytes+r.elem.stored.leastBytes) {
		return errDamaged
	}
	m := d.nextObject(nil, func() reflect.Value { return reflect.MakeMapWithSize(v.Type(), length) })
	m.Clear() // On a second reading, keys may have moved.
	v.Set(m)
	if length == 0 {
		return nil
	}
	key, value := reflect.New(r.key.local.goType), reflect.New(r.elem.local.goType)
	for range length {
		key.Elem().SetZero()
		value.Elem().SetZero()
		if err := d.decode(r.key, key.UnsafePointer()); err != nil {
			return err
		}
		if err := d.decode(r.elem, value.UnsafePointer()); err != nil {
			return err
		}
		if !key.Elem().Comparable() {
			return fmt.Errorf("a key of a %v cannot be compared", v.Type())
		}
		m.SetMapIndex(key.Elem(), value.Elem())
	}
	if m.Len() != length {
		return errEqualKeys(v.Type())
	}
	return nil
}

func errEqualKeys(goType reflect.Type) error {
	return fmt.Errorf("two keys of a %v differ only in what does not travel", goType)
}

func (d *decoder) inInterface(place int, v reflect.Value) error {
	if place >= len(d.concrete) || !d.reserve(1, d.concrete[place].stored.leastBytes) {
		return errDamaged
	}
	r := d.concrete[place]
	if !r.local.goType.AssignableTo(v.Type()) {
		return fmt.Errorf("it holds a %v, which is no %v", r.local, v.Type())
	}
	pointer := reflect.New(r.local.goType)
	err := d.decode(r, pointer.UnsafePointer())
	v.Set(pointer.Elem())
	return err
}
