package codec

import (
	"bytes"
	"reflect"
	"slices"
	"unsafe"
)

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
	v := s.valueAt(at)
	switch s.kind {
	case kindStruct:
		return holdsForAll(len(s.fields), func(i int) bool { return s.fields[i].arrivesEqual(unsafe.Add(at, s.fields[i].offset)) })
	case kindArray:
		return holdsForAll(s.length, func(i int) bool { return s.elem.arrivesEqual(s.elem.element(at, i)) })
	case kindPointer, kindInterface:
		return v.IsNil()
	default:
		return v.Equal(v)
	}
}
