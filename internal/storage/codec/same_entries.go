package codec

import (
	"fmt"
	"math"
	"reflect"
)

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
