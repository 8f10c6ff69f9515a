package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
)

// reader says how a stored shape is read into a Go type.
type reader struct {
	stored, local *shape
	// flat says that the stored bytes are the Go value's memory.
	flat      bool
	key, elem *reader
	fields    []fieldReader
	// description is set in the outermost reader.
	description []byte
}

type fieldReader struct {
	name   string
	offset uintptr
	// dropped says that the Go type leaves the field out.
	dropped bool
	*reader
}

// readerFor returns the reader of a description. It fails if a value could lose anything, whatever its numbers.
func (s *shape) readerFor(description []byte) (*reader, error) {
	last := s.lastReader.Load()
	if last != nil && bytes.Equal(last.description, description) {
		return last, nil
	}
	stored, err := parseDescription(description)
	if err != nil {
		return nil, err
	}
	r, err := readerMaker{}.makeOutermost(stored, s)
	if err == nil {
		r.description = slices.Clone(description)
		s.lastReader.Store(r)
	}
	return r, err
}

// readerMaker holds the readers that are begun, by their stored and local shapes, since a type may contain itself.
type readerMaker map[[2]*shape]*reader

// makeOutermost lets a pointer to a value be read as that value, and the reverse.
func (m readerMaker) makeOutermost(stored, local *shape) (r *reader, err error) {
	r = &reader{stored: stored, local: local}
	switch {
	case stored.kind == kindPointer && local.kind != kindPointer:
		r.elem, err = m.make(stored.elem, local)
	case stored.kind != kindPointer && local.kind == kindPointer:
		r.elem, err = m.make(stored, local.elem)
	default:
		return m.make(stored, local)
	}
	return r, err
}

// fits tells whether the stored shape can be read as the local one, whatever lies within them. A number may become a wider one of its kind.
func fits(stored, local *shape) bool {
	if stored.kind != local.kind || !local.kind.isNumber() {
		return stored.kind == local.kind && stored.length == local.length && stored.name == local.name
	}
	shortest := map[kind]int{kindInt: 1, kindUint: 1, kindFloat: 4, kindComplex: 8}[local.kind]
	return stored.length >= shortest && local.length%stored.length == 0
}

func (m readerMaker) make(stored, local *shape) (r *reader, err error) {
	pair := [2]*shape{stored, local}
	if m[pair] != nil {
		return m[pair], nil
	}
	if !fits(stored, local) {
		return nil, fmt.Errorf("a stored %v does not fit %v", stored, local)
	}
	r = &reader{stored: stored, local: local}
	m[pair] = r
	if stored.key != nil {
		r.key, err = m.make(stored.key, local.key)
	}
	if stored.elem != nil && err == nil {
		r.elem, err = m.make(stored.elem, local.elem)
	}
	if stored.kind == kindStruct {
		err = m.addFields(r)
	}
	if err != nil {
		return nil, err
	}
	r.flat = local.flat && stored.leastBytes == int(local.goType.Size()) && (r.elem == nil || r.elem.flat) &&
		slices.EqualFunc(r.fields, local.fields, func(a fieldReader, b field) bool { return a.flat && a.name == b.name })
	return r, nil
}

func (m readerMaker) addFields(r *reader) error {
	for _, stored := range r.stored.fields {
		local, dropped, err := r.local.fieldNamed(stored.name)
		if err != nil {
			return err
		}
		inner, err := m.make(stored.shape, local.shape)
		if err != nil && dropped {
			return errMustKeepType(local.name, err)
		}
		if err != nil {
			return inField(local.name, err)
		}
		r.fields = append(r.fields, fieldReader{local.name, local.offset, dropped, inner})
	}
	return nil
}

func (s *shape) fieldNamed(name string) (f field, leftOut bool, err error) {
	at := slices.IndexFunc(s.fields, func(f field) bool { return f.name == name })
	if at >= 0 {
		return s.fields[at], false, nil
	}
	at = slices.IndexFunc(s.leftOut, func(f reflect.StructField) bool { return f.Name == name })
	if at < 0 {
		return f, false, errLostField(name, s.goType)
	}
	inner, err := shapeOf(s.leftOut[at].Type)
	if err != nil {
		return f, true, errMustKeepType(name, err)
	}
	return field{name: name, shape: inner}, true, nil
}

func errMustKeepType(name string, cause error) error {
	return fmt.Errorf("field %s must keep its type, although it is left out: %s", name, cause.Error())
}
