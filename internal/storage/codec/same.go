package codec

import (
	"bytes"
	"cmp"
	"math"
	"reflect"
	"slices"
	"unsafe"
)

// Same tells whether two encodings hold deeply equal values, with floats equal by their bits. The bytes may
// differ even so: by shared pointers, or by a type's own encoding, which may follow a map's order.
func Same[T any](a, b []byte) (bool, error) {
	if bytes.Equal(a, b) {
		return true, nil
	}
	first, err := Decode[T](a)
	if err != nil {
		return false, err
	}
	second, err := Decode[T](b)
	return err == nil && sameValues(reflect.ValueOf(&first), reflect.ValueOf(&second)), err
}

func sameValues(a, b reflect.Value) bool {
	c := comparison{assumed: map[pair]bool{}, numbers: [2]map[unsafe.Pointer]int{{}, {}}}
	return c.same(a, b) && c.sameUnpaired()
}

// MayVary tells whether encoding *value again could give other bytes.
func MayVary[T any](value *T) bool {
	e := newEncoder()
	defer e.release()
	return e.encodeRoot(reflect.ValueOf(value)) == nil && e.mayVary
}

// IsZero tells whether all that travels of *value is zero.
func IsZero[T any](value *T) bool {
	s, err := shapeOf(reflect.TypeFor[T]())
	return err == nil && s.isZero(unsafe.Pointer(value))
}

func (s *shape) isZero(at unsafe.Pointer) bool {
	switch {
	case s.flat: // Package reflect would take -0 for zero.
		return !slices.ContainsFunc(memoryAt(at, int(s.goType.Size())), func(b byte) bool { return b != 0 })
	case s.kind == kindArray:
		return holdsForAll(s.length, func(i int) bool { return s.elem.isZero(s.elem.element(at, i)) })
	case s.kind == kindStruct:
		return holdsForAll(len(s.fields), func(i int) bool { return s.fields[i].isZero(unsafe.Add(at, s.fields[i].offset)) })
	}
	return s.valueAt(at).IsZero()
}

type pair [2]object

// comparison takes two objects that it meets again for equal, since any difference shows at the first meeting.
type comparison struct {
	assumed map[pair]bool
	// numbers gives the pointers that correspond in the two values one number, from 1 on.
	numbers  [2]map[unsafe.Pointer]int
	unpaired []unpaired
}

func (c *comparison) metBefore(a, b reflect.Value) bool {
	p := pair{{address: a.UnsafePointer(), goType: a.Type()}, {address: b.UnsafePointer()}}
	if a.Kind() == reflect.Slice {
		p[0].length = a.Len()
	}
	if p[0].address == p[1].address || c.assumed[p] {
		return true
	}
	c.assumed[p] = true
	if a.Kind() == reflect.Pointer {
		number := cmp.Or(c.numbers[0][p[0].address], c.numbers[1][p[1].address], len(c.assumed))
		for side, o := range p {
			c.numbers[side][o.address] = cmp.Or(c.numbers[side][o.address], number)
		}
	}
	return false
}

func sameBits(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }

func (c *comparison) same(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Float32, reflect.Float64:
		return sameBits(a.Float(), b.Float())
	case reflect.Complex64, reflect.Complex128:
		return sameBits(real(a.Complex()), real(b.Complex())) && sameBits(imag(a.Complex()), imag(b.Complex()))
	case reflect.Struct:
		return holdsForAll(a.NumField(), func(i int) bool { return c.same(a.Field(i), b.Field(i)) })
	case reflect.Array:
		return c.sameElements(a, b)
	case reflect.Func, reflect.Chan: // A type's own decoding may have made them.
		return a.IsNil() == b.IsNil()
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		return c.sameReferents(a, b)
	default:
		return a.Equal(b)
	}
}

func holdsForAll(count int, holds func(i int) bool) bool {
	for i := range count {
		if !holds(i) {
			return false
		}
	}
	return true
}

func (c *comparison) sameElements(a, b reflect.Value) bool {
	return holdsForAll(a.Len(), func(i int) bool { return c.same(a.Index(i), b.Index(i)) })
}

func (c *comparison) sameReferents(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Interface:
		return a.Elem().Type() == b.Elem().Type() && c.same(a.Elem(), b.Elem())
	case reflect.Pointer:
		return c.metBefore(a, b) || c.same(a.Elem(), b.Elem())
	case reflect.Slice:
		return a.Len() == b.Len() && (c.metBefore(a, b) || c.sameElements(a, b))
	default:
		return a.Len() == b.Len() && (c.metBefore(a, b) || c.sameEntries(a, b))
	}
}
