package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	oldrand "math/rand"
	"math/rand/v2"
	"reflect"
	"sync"
)

// concreteType is the type of a value in an interface. Programs name such types by gob.Register, and gob shows its list to nobody.
// So the type travels as a sample: a gob stream of an interface that holds one. The receiver decodes it, and takes the result's type.
type concreteType struct {
	*shape
	// name is that of the type behind so many pointers.
	name     string
	pointers int
	sample   []byte
}

// maxPointers bounds the types that damaged data can make.
const maxPointers = 8

var (
	// concreteTypes holds a *concreteType for a Go type, and typesByName a Go type for a name.
	concreteTypes, typesByName sync.Map

	// unregistered lists the types that travel in an interface without gob.Register, such as the source of a rand.Rand.
	unregistered = sync.OnceValue(func() map[string]reflect.Type {
		return map[string]reflect.Type{
			"math/rand/v2.PCG":        reflect.TypeFor[rand.PCG](),
			"math/rand/v2.ChaCha8":    reflect.TypeFor[rand.ChaCha8](),
			"math/rand.Source":        reflect.TypeOf(oldrand.NewSource(0)).Elem(),
			"[]interface {}":          reflect.TypeFor[[]any](),
			"map[string]interface {}": reflect.TypeFor[map[string]any](),
		}
	})
)

func behindPointers(goType reflect.Type) (base reflect.Type, pointers int) {
	for ; goType.Kind() == reflect.Pointer && goType.Name() == "" && pointers < maxPointers; pointers++ {
		goType = goType.Elem()
	}
	return goType, pointers
}

func concreteTypeOf(v reflect.Value) (*concreteType, error) {
	known, found := concreteTypes.Load(v.Type())
	if found {
		return known.(*concreteType), nil
	}
	s, err := shapeOf(v.Type())
	if err != nil {
		return nil, fmt.Errorf("it holds a %v: %w", v.Type(), err)
	}
	base, pointers := behindPointers(v.Type())
	c := &concreteType{shape: s, pointers: pointers}
	for name, goType := range unregistered() {
		if goType == base {
			c.name = name
			concreteTypes.Store(v.Type(), c)
			return c, nil
		}
	}
	// Even where gob cannot encode the blank value, it has written the name by then.
	blank := sampleOf(newBlank(base))
	c.name = nameInSample(blank)
	if c.name == "" {
		return nil, fmt.Errorf("it holds a %v, which needs a call of gob.Register on every rank", v.Type())
	}
	for _, c.sample = range [][]byte{emptyStructSample(c.name), blank} { // The first suits a struct however it changes.
		if typeOfSample(c.sample) == base {
			concreteTypes.Store(v.Type(), c)
			return c, nil
		}
	}
	// A type's own encoding may refuse its zero value. This sample holds the program's data, so it is not kept.
	if GobUsesOwnEncoding(base) {
		c.sample = sampleOf(v)
	}
	if typeOfSample(c.sample) != base {
		return nil, fmt.Errorf("it holds a %v, which gob cannot carry in an interface", v.Type())
	}
	return c, nil
}

// newBlank returns a pointer to a zero value, apart from the pointers in an array, which gob wants set.
func newBlank(goType reflect.Type) reflect.Value {
	pointer := reflect.New(goType)
	if goType.Kind() == reflect.Array && goType.Elem().Kind() == reflect.Pointer {
		for _, element := range pointer.Elem().Seq2() {
			element.Set(reflect.New(goType.Elem().Elem()))
		}
	}
	return pointer
}

// sampleOf returns what gob has written, even if it has failed, or a method of the type has panicked on a blank value.
func sampleOf(v reflect.Value) (sample []byte) {
	var stream bytes.Buffer
	defer func() { _, sample = recover(), stream.Bytes() }()
	_ = gob.NewEncoder(&stream).Encode(new(v.Interface()))
	return nil
}

// typeOfSample decodes a sample, and returns the result's type without its pointers, or nil if gob fails or panics.
func typeOfSample(sample []byte) (base reflect.Type) {
	defer func() { _ = recover() }()
	var value any
	_, err := scanGob(sample)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(sample)).Decode(&value)
	}
	if err != nil || value == nil {
		return nil
	}
	base, _ = behindPointers(reflect.TypeOf(value))
	return base
}

func (c *concreteType) appendTo(data []byte, withSample bool) []byte {
	data = appendText(binary.AppendUvarint(appendText(data, c.name), uint64(c.pointers)), c.description())
	if withSample {
		data = appendText(data, c.sample)
	}
	return data
}

func readConcreteType(in *input) (*reader, error) {
	name, pointers, description, sample := string(in.text()), in.number(), in.text(), in.text()
	if in.damaged || pointers > maxPointers {
		return nil, errDamaged
	}
	goType := typeNamed(name, sample)
	if goType == nil {
		return nil, fmt.Errorf("it holds a %q, for which this rank has not called gob.Register, or whose type has changed", name)
	}
	for range pointers {
		goType = reflect.PointerTo(goType)
	}
	s, err := shapeOf(goType)
	if err != nil {
		return nil, err
	}
	r, err := s.readerFor(description)
	if err == nil && r.stored.kind != s.kind {
		err = errDamaged
	}
	return r, err
}

func typeNamed(name string, sample []byte) reflect.Type {
	if len(sample) == 0 {
		return unregistered()[name]
	}
	known, found := typesByName.Load(name)
	if found {
		return known.(reflect.Type)
	}
	goType := typeOfSample(sample)
	if goType == nil || nameInSample(sample) != name {
		return nil
	}
	typesByName.Store(name, goType)
	return goType
}

// HoldsChangedType tells whether an interface in an encoded value holds a type that has changed since, even in a way that would load.
func HoldsChangedType(data []byte) bool {
	in := input{rest: data[min(len(header), len(data)):]}
	in.text() // the value's own description
	for left := in.number(); left > 0; left-- {
		r, err := readConcreteType(&in)
		if err != nil || !bytes.Equal(r.stored.describe(), r.local.description()) {
			return true
		}
	}
	return false
}
