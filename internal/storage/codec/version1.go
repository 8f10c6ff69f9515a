package codec

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// decodeVersion1 reads a number, which no longer matters, and a gob stream. Gob drops
// a stored field that the type lacks, and never stored some that it has. Both are refused.
func decodeVersion1(data []byte, pointer reflect.Value) error {
	in := input{rest: data}
	in.number()
	stream, err := scanGob(in.rest)
	if err != nil {
		return err
	}
	c := version1Checker{stream, map[version1Pair]bool{}}
	if err := c.checkType(stream.root, pointer.Type()); err != nil {
		return err
	}
	if err := gob.NewDecoder(bytes.NewReader(in.rest)).DecodeValue(pointer); err != nil {
		return err
	}
	return c.finish(pointer.Elem())
}

// GobUsesOwnEncoding tells whether version 1 has stored a type by a method, which may be an inherited one.
func GobUsesOwnEncoding(goType reflect.Type) bool {
	pointer := reflect.PointerTo(goType)
	return pointer.Implements(reflect.TypeFor[gob.GobEncoder]()) || pointer.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

type version1Pair struct {
	typeID int
	goType reflect.Type
}

type version1Checker struct {
	*gobStream
	checked map[version1Pair]bool
}

var errNeverStored = errors.New("encoding version 1 did not store it")

// checkType refuses a Go type into which gob would read the stored type with a loss. Gob itself refuses a type of another kind.
func (c version1Checker) checkType(id int, goType reflect.Type) error {
	goType, _ = behindPointers(goType)
	stored, defined := c.types[id]
	pair := version1Pair{id, goType}
	if !defined || c.checked[pair] {
		return nil
	}
	c.checked[pair] = true
	goKind := goType.Kind()
	switch {
	case stored.form > gobMap:
		return checkInherited(goType)
	case goKind == reflect.Struct && stored.form == gobStruct:
		return c.checkFields(stored.fields, goType)
	case goKind == reflect.Map:
		return errors.Join(c.checkType(stored.key, goType.Key()), c.checkType(stored.elem, goType.Elem()))
	case goKind == reflect.Slice || goKind == reflect.Array || goKind == reflect.Pointer:
		return c.checkType(stored.elem, goType.Elem())
	}
	return nil
}

func (c version1Checker) checkFields(stored []gobField, goType reflect.Type) error {
	for _, s := range stored {
		f, has := goType.FieldByName(s.name) // As in gob, it may have moved into an embedded struct.
		if !has || !f.IsExported() {
			return errLostField(s.name, goType)
		}
		err := c.checkType(s.typeID, f.Type)
		if err != nil && !IsLeftOut(f) {
			return inField(f.Name, err)
		}
	}
	for f := range goType.Fields() {
		// An embedded struct whose fields the stream has was not there when the value was stored.
		hasMovedIn := f.Anonymous && slices.ContainsFunc(stored, func(s gobField) bool {
			moved, _ := goType.FieldByName(s.name)
			return moved.Index[0] == f.Index[0]
		})
		if !f.IsExported() && !hasMovedIn && !IsLeftOut(f) && !holdsNoData(f) {
			return inField(f.Name, errNeverStored)
		}
	}
	return nil
}

// checkInherited refuses a struct that gob has encoded by the method of one field, if it has others.
func checkInherited(goType reflect.Type) error {
	if EncodesItself(goType) || goType.Kind() != reflect.Struct {
		return nil
	}
	found := false
	for f := range goType.Fields() {
		base, _ := behindPointers(f.Type)
		var err error
		switch {
		case f.Anonymous && !found && GobUsesOwnEncoding(base):
			found, err = true, checkInherited(base)
		case !IsLeftOut(f) && !holdsNoData(f):
			err = errNeverStored
		}
		if err != nil {
			return inField(f.Name, err)
		}
	}
	return nil
}

// finish clears the fields that are left out, and checks the types in interfaces, which only the value shows.
func (c version1Checker) finish(v reflect.Value) error {
	s, err := shapeOf(v.Type())
	if err != nil || s.flat {
		return err
	}
	switch {
	case s.kind == kindStruct:
		return c.finishFields(s, v)
	case s.kind == kindArray, s.kind == kindSlice:
		for i := 0; i < v.Len() && !s.elem.flat && err == nil; i++ {
			err = c.finish(v.Index(i))
		}
	case s.kind == kindPointer && !v.IsNil():
		return c.finish(v.Elem())
	case s.kind == kindMap && !v.IsNil():
		return c.finishEntries(v)
	case s.kind == kindInterface && !v.IsNil():
		return c.finishInterface(v)
	}
	return err
}

func (c version1Checker) finishFields(s *shape, v reflect.Value) error {
	for _, f := range s.leftOut {
		if f.IsExported() {
			v.Field(f.Index[0]).SetZero()
		}
	}
	for f, value := range v.Fields() {
		if !f.IsExported() || IsLeftOut(f) {
			continue
		}
		if err := c.finish(value); err != nil {
			return inField(f.Name, err)
		}
	}
	return nil
}

func (c version1Checker) finishedCopy(v reflect.Value) (reflect.Value, error) {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied, c.finish(copied)
}

func (c version1Checker) finishEntries(m reflect.Value) error {
	finished := reflect.MakeMapWithSize(m.Type(), m.Len())
	for key, value := range m.Seq2() {
		newKey, keyErr := c.finishedCopy(key)
		newValue, valueErr := c.finishedCopy(value)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return err
		}
		finished.SetMapIndex(newKey, newValue)
	}
	if finished.Len() != m.Len() {
		return errEqualKeys(m.Type())
	}
	m.Set(finished)
	return nil
}

func (c version1Checker) finishInterface(v reflect.Value) error {
	concrete, err := concreteTypeOf(v.Elem())
	if err != nil {
		return err
	}
	if err := c.checkType(c.concrete[concrete.name], concrete.goType); err != nil {
		return fmt.Errorf("it holds a %v: %w", concrete.goType, err)
	}
	finished, err := c.finishedCopy(v.Elem())
	v.Set(finished)
	return err
}
