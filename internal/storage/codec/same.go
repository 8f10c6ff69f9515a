package codec

import (
	"bytes"
	"cmp"
	"fmt"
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

// A key that is a NaN or holds a pointer cannot be looked up in the other map. Searching for its
// counterpart could take exponential time in a regular graph, so such entries are paired by their
// signatures, once the rest of the value has shown which objects correspond.

type mapEntry struct{ key, value reflect.Value }

// unpaired holds such entries of two maps that correspond.
type unpaired [2][]mapEntry

func (c *comparison) sameEntries(a, b reflect.Value) bool {
	var rest unpaired
	for key, value := range a.Seq2() {
		other := b.MapIndex(key)
		if !other.IsValid() {
			rest[0] = append(rest[0], mapEntry{key, value})
		} else if !c.same(value, other) {
			return false
		}
	}
	for key, value := range b.Seq2() {
		if !a.MapIndex(key).IsValid() {
			rest[1] = append(rest[1], mapEntry{key, value})
		}
	}
	if rest[0] != nil {
		c.unpaired = append(c.unpaired, rest)
	}
	return true
}

// sameUnpaired pairs and compares such entries until a round pairs no more. Those that are left have equal signatures, and count as equal.
func (c *comparison) sameUnpaired() bool {
	for progress := true; progress; {
		progress = false
		for i := 0; i < len(c.unpaired); i++ { // Pairing may add more.
			before := c.unpaired[i]
			left, same := c.pairUp(before)
			if !same {
				return false
			}
			c.unpaired[i], progress = left, progress || len(left[0]) < len(before[0])
		}
	}
	return true
}

// pairUp compares the entries whose signature no other in their map has, and returns the rest.
func (c *comparison) pairUp(entries unpaired) (left unpaired, same bool) {
	groups := map[string]unpaired{}
	for side := range entries {
		for _, e := range entries[side] {
			signature := string(c.appendSignature(c.appendSignature(nil, e.key, side, 0), e.value, side, 0))
			group := groups[signature]
			group[side] = append(group[side], e)
			groups[signature] = group
		}
	}
	for _, g := range groups {
		switch {
		case len(g[0]) != len(g[1]):
			return left, false
		case len(g[0]) > 1:
			left[0], left[1] = append(left[0], g[0]...), append(left[1], g[1]...)
		case !c.same(g[0][0].key, g[1][0].key) || !c.same(g[0][0].value, g[1][0].value):
			return left, false
		}
	}
	return left, true
}

// A signature goes through so many pointers or slices, and takes so many of a slice's elements.
const signatureDepth, signatureElements = 2, 16

// appendSignature appends a text for v and the values near it. An object that has been met appears as its number.
func (c *comparison) appendSignature(text []byte, v reflect.Value, side, depth int) []byte {
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		return fmt.Appendf(text, "%x ", math.Float64bits(v.Float()))
	case reflect.Struct:
		for i := range v.NumField() {
			text = c.appendSignature(text, v.Field(i), side, depth)
		}
	case reflect.Array:
		for i := range v.Len() {
			text = c.appendSignature(text, v.Index(i), side, depth)
		}
	case reflect.Slice:
		text = fmt.Appendf(text, "%d ", v.Len())
		for i := 0; i < min(v.Len(), signatureElements) && depth < signatureDepth; i++ {
			text = c.appendSignature(text, v.Index(i), side, depth+1)
		}
	case reflect.Map:
		return fmt.Appendf(text, "%d ", v.Len())
	case reflect.Pointer:
		number := c.numbers[side][v.UnsafePointer()]
		text = fmt.Appendf(text, "#%d ", number)
		if number == 0 && depth < signatureDepth {
			return c.appendSignature(text, v.Elem(), side, depth+1)
		}
	case reflect.Interface:
		return c.appendSignature(text, v.Elem(), side, depth)
	case reflect.Invalid, reflect.Func, reflect.Chan, reflect.UnsafePointer:
	default:
		return fmt.Appendf(text, "%#v ", v)
	}
	return text
}
