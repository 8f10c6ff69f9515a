package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"unsafe"
)

// decoder fills zero values.
type decoder struct {
	input
	totalBytes int
	// unclaimed is the bytes that no allocation has counted on yet. It keeps the memory in proportion to the data.
	unclaimed int
	// objects holds the pointers, slices and maps so far, by their numbers.
	objects        []reflect.Value
	pointsToItself bool
	concrete       []*reader
	depth          int
}

func decodeRoot(data []byte, pointer reflect.Value) (pointsToItself bool, err error) {
	d := decoder{input: input{rest: data[len(header):]}, totalBytes: len(data), unclaimed: len(data), objects: []reflect.Value{pointer}}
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
	err = d.outermost(r, pointer)
	if d.damaged || err == nil && len(d.rest) > 0 {
		err = errDamaged
	}
	return d.pointsToItself, err
}

func (d *decoder) outermost(r *reader, pointer reflect.Value) error {
	switch {
	case r.stored.kind == r.local.kind:
		return d.decode(r, pointer.UnsafePointer())
	case r.local.kind == kindPointer:
		pointer.Elem().Set(reflect.New(r.local.elem.goType))
		d.objects[0] = pointer.Elem()
		return d.decode(r.elem, pointer.Elem().UnsafePointer())
	case d.number() == markNil:
		return errors.New("it is a nil pointer")
	}
	d.objects = append(d.objects, pointer)
	return d.decode(r.elem, pointer.UnsafePointer())
}

// claim tells whether the data can hold so many things of so many bytes each.
func (d *decoder) claim(count, bytes int) bool {
	if count > d.unclaimed/bytes {
		d.fail()
		return false
	}
	d.unclaimed -= count * bytes
	return true
}

func (d *decoder) decode(r *reader, at unsafe.Pointer) (err error) {
	switch s := r.stored; {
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
	switch mark := d.number(); {
	case mark == markNil:
		return nil
	case r.stored.kind == kindInterface:
		return d.inInterface(mark-1, v)
	case mark >= markObject:
		return d.share(mark-markObject, v)
	case r.stored.kind == kindSlice:
		return d.slice(r.elem, v)
	case r.stored.kind == kindMap:
		return d.entries(r, v)
	case !d.claim(1, r.elem.stored.leastBytes):
		return errDamaged
	}
	pointer := reflect.New(r.elem.local.goType)
	d.add(pointer, v)
	return d.decode(r.elem, pointer.UnsafePointer())
}

// add comes before an object is filled, since it may refer to itself.
func (d *decoder) add(object, v reflect.Value) {
	v.Set(object)
	d.objects = append(d.objects, object)
}

func (d *decoder) share(number int, v reflect.Value) error {
	if number >= len(d.objects) {
		return errDamaged
	}
	object := d.objects[number]
	if !object.Type().AssignableTo(v.Type()) {
		return fmt.Errorf("one stored object cannot be both a %v and a %v", object.Type(), v.Type())
	}
	v.Set(object)
	d.pointsToItself = d.pointsToItself || object == d.objects[0]
	return nil
}

func (d *decoder) slice(elem *reader, v reflect.Value) error {
	length := d.number()
	if length >= alignedFrom {
		d.text() // the padding
	}
	switch {
	case !d.claim(length, elem.stored.leastBytes):
		return errDamaged
	case length == 0:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		return nil
	case !elem.flat:
		d.add(reflect.MakeSlice(v.Type(), length, length), v)
		return d.elements(elem, v.UnsafePointer(), length)
	}
	stored := d.take(length * elem.stored.leastBytes)
	first := unsafe.Pointer(unsafe.SliceData(stored))
	// A slice that lies in the data keeps all of them alive, so it must be a fair part of them.
	if len(stored) >= max(longRun, d.totalBytes/8) && uintptr(first)%alignment == 0 {
		d.add(reflect.SliceAt(elem.local.goType, first, length), v)
		return nil
	}
	d.add(reflect.MakeSlice(v.Type(), length, length), v)
	copy(memoryAt(v.UnsafePointer(), len(stored)), stored)
	return nil
}

func (d *decoder) entries(r *reader, v reflect.Value) error {
	length := d.number()
	if !d.claim(length, r.key.stored.leastBytes+r.elem.stored.leastBytes) {
		return errDamaged
	}
	d.add(reflect.MakeMapWithSize(v.Type(), length), v)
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
		v.SetMapIndex(key.Elem(), value.Elem())
	}
	if v.Len() != length {
		return errEqualKeys(v.Type())
	}
	return nil
}

func errEqualKeys(goType reflect.Type) error {
	return fmt.Errorf("two keys of a %v differ only in what does not travel", goType)
}

func (d *decoder) inInterface(place int, v reflect.Value) error {
	if place >= len(d.concrete) || !d.claim(1, d.concrete[place].stored.leastBytes) {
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
