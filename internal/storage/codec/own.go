package codec

import (
	"encoding"
	"encoding/gob"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"
)

type gobCoder interface {
	gob.GobEncoder
	gob.GobDecoder
}

type binaryCoder interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// ownKind tells whether a type encodes itself. Methods that a struct only inherits would encode one of its fields, and do not count.
func ownKind(goType reflect.Type) (own kind, has bool) {
	pointer := reflect.PointerTo(goType)
	// The names are constants, so that the linker can still drop other methods.
	gobEncode := func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("GobEncode") }
	marshalBinary := func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalBinary") }
	switch {
	case pointer.Implements(reflect.TypeFor[gobCoder]()) && declares(goType, gobEncode):
		return kindGob, true
	case pointer.Implements(reflect.TypeFor[binaryCoder]()) && declares(goType, marshalBinary):
		return kindBinary, true
	}
	return 0, false
}

// EncodesItself tells whether a type travels as the bytes of its own method, and not as its fields.
func EncodesItself(goType reflect.Type) bool {
	_, has := ownKind(goType)
	return has
}

// declares tells whether a method of a type, or of its pointer, is written for that very type.
// In doubt it says no, which is safe: all the fields then travel.
func declares(goType reflect.Type, methodOf func(reflect.Type) (reflect.Method, bool)) bool {
	couldInherit := goType.Kind() == reflect.Struct && slices.ContainsFunc(slices.Collect(goType.Fields()), func(f reflect.StructField) bool {
		_, ofValue := methodOf(f.Type)
		_, ofPointer := methodOf(reflect.PointerTo(f.Type))
		return f.Anonymous && (ofValue || ofPointer)
	})
	if !couldInherit {
		return true
	}
	method, ofValue := methodOf(goType)
	if !ofValue {
		method, _ = methodOf(reflect.PointerTo(goType))
	}
	// Package reflect does not tell. But an inherited method is a wrapper that the compiler has
	// written, and which has no source file, or that of the field's method if that is inlined.
	code := runtime.FuncForPC(method.Func.Pointer())
	file, _ := code.FileLine(method.Func.Pointer())
	typeName, _, _ := strings.Cut(goType.Name(), "[")
	codeName := strings.NewReplacer("(*", "", ")", "", "[...]", "", "%2e", ".").Replace(code.Name())
	return path.Ext(file) == ".go" && codeName == goType.PkgPath()+"."+typeName+"."+method.Name
}

// hasStableEncoding tells whether the type's own method is known to encode equal values as equal bytes.
func (s *shape) hasStableEncoding() bool {
	return slices.Contains([]string{"time", "math/big", "math/rand/v2"}, s.goType.PkgPath())
}

func encodeOwn(own kind, pointer reflect.Value) ([]byte, error) {
	if t, isTime := pointer.Interface().(*time.Time); isTime {
		return encodeTime(*t), nil
	}
	if own == kindGob {
		return pointer.Interface().(gobCoder).GobEncode()
	}
	return pointer.Interface().(binaryCoder).MarshalBinary()
}

func decodeOwn(own kind, pointer reflect.Value, data []byte) (err error) {
	if t, isTime := pointer.Interface().(*time.Time); isTime {
		*t, err = decodeTime(data)
		return err
	}
	if own == kindGob {
		return pointer.Interface().(gobCoder).GobDecode(data)
	}
	return pointer.Interface().(binaryCoder).UnmarshalBinary(data)
}
