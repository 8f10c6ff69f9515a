package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// kind is stored in descriptions, so its values never change.
type kind uint8

const (
	kindBool kind = iota
	kindInt
	kindUint
	kindFloat
	kindComplex
	kindString
	kindArray
	kindSlice
	kindMap
	kindStruct
	kindPointer
	kindInterface
	kindGob
	kindBinary
	kindCount
)

var kindNames = [kindCount]string{
	"bool", "int", "uint", "float", "complex", "string", "array", "slice", "map", "struct", "pointer", "interface",
	"value with a GobEncode method", "value with a MarshalBinary method",
}

func (k kind) isNumber() bool { return k >= kindInt && k <= kindComplex }

// shape is what travels of a type. It is made from a Go type, or read from a description.
type shape struct {
	kind kind
	// length is an array's elements, or a number's bytes.
	length    int
	key, elem *shape
	fields    []field
	// name is that of a type that encodes itself, since nothing else tells what its bytes mean.
	name string

	// leastBytes is the shortest encoding of a value, and is known only of a shape that was read.
	leastBytes int

	// The rest is known only of a Go type.
	goType  reflect.Type
	leftOut []reflect.StructField
	// flat says that a value's memory is its encoding.
	flat bool
	// refers says that a value can hold a pointer, slice, map or interface.
	refers      bool
	description func() []byte
	// lastReader serves the next value, if that has the same description.
	lastReader atomic.Pointer[reader]
}

type field struct {
	name   string
	offset uintptr
	*shape
}

func (s *shape) String() string {
	switch {
	case s.goType != nil:
		return s.goType.String()
	case s.name != "":
		return fmt.Sprintf("%q with its own encoding", s.name)
	case s.kind.isNumber():
		return fmt.Sprint(kindNames[s.kind], 8*s.length)
	case s.kind == kindArray:
		return fmt.Sprintf("array of %d", s.length)
	}
	return kindNames[s.kind]
}

var shapes sync.Map

func shapeOf(goType reflect.Type) (*shape, error) {
	known, found := shapes.Load(goType)
	if !found {
		made, err := shapeMaker{}.make(goType)
		if err != nil {
			return nil, err
		}
		known, _ = shapes.LoadOrStore(goType, made)
	}
	return known.(*shape), nil
}

// shapeMaker holds the shapes that are begun, since a type may contain itself.
type shapeMaker map[reflect.Type]*shape

// kinds lacks those that cannot travel.
var kinds = map[reflect.Kind]kind{
	reflect.Int: kindInt, reflect.Int8: kindInt, reflect.Int16: kindInt, reflect.Int32: kindInt, reflect.Int64: kindInt,
	reflect.Uint: kindUint, reflect.Uint8: kindUint, reflect.Uint16: kindUint, reflect.Uint32: kindUint, reflect.Uint64: kindUint, reflect.Uintptr: kindUint,
	reflect.Float32: kindFloat, reflect.Float64: kindFloat, reflect.Complex64: kindComplex, reflect.Complex128: kindComplex,
	reflect.Bool: kindBool, reflect.String: kindString, reflect.Array: kindArray, reflect.Struct: kindStruct,
	reflect.Pointer: kindPointer, reflect.Slice: kindSlice, reflect.Map: kindMap, reflect.Interface: kindInterface,
}

func (m shapeMaker) make(goType reflect.Type) (s *shape, err error) {
	if m[goType] != nil {
		return m[goType], nil
	}
	if len(m) == maxShapes {
		return nil, fmt.Errorf("it is made of more than %d types", maxShapes)
	}
	k, travels := kinds[goType.Kind()]
	s = &shape{kind: k, goType: goType, refers: k == kindPointer || k == kindSlice || k == kindMap || k == kindInterface}
	s.description = sync.OnceValue(s.describe)
	m[goType] = s
	own, hasOwn := ownKind(goType)
	switch {
	case hasOwn:
		s.kind = own
		s.name, _, _ = strings.Cut(goType.Name(), "[")
	case isLock(goType): // It is a struct without fields.
	case goType == reflect.TypeFor[time.Location](), goType.PkgPath() == "unique": // Their packages know them by their addresses.
		err = fmt.Errorf("a copy of a %v does not work", goType)
	case !travels:
		err = fmt.Errorf("a %v means nothing in another process", goType)
	case k.isNumber():
		s.length, s.flat = int(goType.Size()), true
	case k == kindPointer, k == kindSlice:
		s.elem, err = m.make(goType.Elem())
	case k == kindArray:
		s.length = goType.Len()
		s.elem, err = m.make(goType.Elem())
		if err == nil {
			s.flat, s.refers = s.elem.flat && s.length > 0, s.elem.refers
		}
	case k == kindMap:
		s.key, err = m.make(goType.Key())
		if err == nil {
			s.elem, err = m.make(goType.Elem())
		}
	case k == kindStruct:
		err = m.addFields(s)
	}
	return s, err
}

func (m shapeMaker) addFields(s *shape) error {
	var flatBytes uintptr
	for f := range s.goType.Fields() {
		if IsLeftOut(f) {
			s.leftOut = append(s.leftOut, f)
		}
		if IsLeftOut(f) || holdsNoData(f) {
			continue
		}
		inner, err := m.make(f.Type)
		if err != nil {
			return inField(f.Name, err)
		}
		if inner.flat {
			flatBytes += f.Type.Size()
		}
		s.fields = append(s.fields, field{f.Name, f.Offset, inner})
	}
	s.flat = flatBytes > 0 && flatBytes == s.goType.Size() && !slices.ContainsFunc(s.fields, func(f field) bool { return !f.flat })
	s.refers = slices.ContainsFunc(s.fields, func(f field) bool { return f.refers })
	return nil
}
