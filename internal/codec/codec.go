// Package codec turns users' Go values into bytes and back, through encoding/gob.
//
// An encoded value is "MPGV", the version 1, a uvarint, and a gob stream. The uvarint
// is one more than the length of the definitions of types at the stream's start, or 0
// if they may be anywhere in it. Setting gob up costs many times what a small value
// does, so encoders and decoders that know the definitions are used again.
package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
)

const (
	header = "MPGV\x01"
	// longestReused keeps an idle encoder or decoder from holding much memory.
	longestReused = 64 << 10
)

// codec is the encoders and decoders of one type.
type codec struct {
	// open says that a value can hold an interface, whose types gob defines as it meets them.
	open               bool
	encoders, decoders sync.Pool
}

var codecs sync.Map

func codecOf[T any]() *codec {
	goType := reflect.TypeFor[T]()
	c, known := codecs.Load(goType)
	if !known {
		c, _ = codecs.LoadOrStore(goType, &codec{open: holdsInterface(goType, map[reflect.Type]bool{})})
	}
	return c.(*codec)
}

func holdsInterface(goType reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[goType] {
		return false
	}
	switch seen[goType] = true; goType.Kind() {
	case reflect.Interface:
		return true
	case reflect.Map:
		return holdsInterface(goType.Key(), seen) || holdsInterface(goType.Elem(), seen)
	case reflect.Array, reflect.Slice, reflect.Pointer:
		return holdsInterface(goType.Elem(), seen)
	case reflect.Struct:
		for field := range goType.Fields() {
			if field.IsExported() && holdsInterface(field.Type, seen) {
				return true
			}
		}
	default:
	}
	return false
}

type encoder struct {
	*gob.Encoder
	definitions []byte
	// stream is what gob has written for this value, in which its last message starts at last.
	stream []byte
	last   int
}

func (e *encoder) Write(message []byte) (int, error) {
	e.last, e.stream = len(e.stream), append(e.stream, message...)
	return len(message), nil
}

// Encode fails with ErrType.
func Encode[T any](value T) ([]byte, error) {
	// gob would write something that it cannot read.
	for v := reflect.ValueOf(&value).Elem(); v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; v = v.Elem() {
		if v.IsNil() {
			return nil, refusal(fmt.Errorf("a nil %v cannot be encoded", v.Type()))
		}
	}
	c := codecOf[T]()
	e, primed := c.encoders.Get().(*encoder)
	if !primed {
		e = new(encoder)
		e.Encoder = gob.NewEncoder(e)
	}
	e.stream = e.stream[:0]
	if err := e.Encode(&value); err != nil {
		return nil, refusal(fmt.Errorf("a %v cannot be encoded: %w", reflect.TypeFor[T](), err))
	}
	rest, length := e.stream, 0
	if !c.open {
		e.definitions, rest = append(e.definitions, e.stream[:e.last]...), e.stream[e.last:]
		length = len(e.definitions) + 1
	}
	data := make([]byte, 0, len(header)+binary.MaxVarintLen32+len(e.definitions)+len(rest))
	data = binary.AppendUvarint(append(data, header...), uint64(length))
	data = append(append(data, e.definitions...), rest...)
	if !c.open && len(data) <= longestReused {
		c.encoders.Put(e)
	}
	return data, nil
}

type decoder struct {
	*gob.Decoder
	definitions string
	stream      bytes.Reader
}

// Decode gives a new value. It fails with ErrType.
func Decode[T any](data []byte) (T, error) {
	var value, none T
	stream, isValue := bytes.CutPrefix(data, []byte(header))
	length, n := binary.Uvarint(stream)
	if !isValue || n <= 0 || length > uint64(len(stream)-n)+1 {
		return none, refusal(errors.New("the data are no encoded Go value"))
	}
	stream, reusable := stream[n:], length > 0
	length = max(length, 1) - 1
	c := codecOf[T]()
	d, primed := c.decoders.Get().(*decoder)
	if primed && reusable && d.definitions == string(stream[:length]) {
		d.stream.Reset(stream[length:])
	} else {
		d = &decoder{definitions: string(stream[:length])}
		d.stream.Reset(stream)
		d.Decoder = gob.NewDecoder(&d.stream)
	}
	if err := d.Decode(&value); err != nil {
		return none, refusal(fmt.Errorf("the value is no %v: %w", reflect.TypeFor[T](), err))
	}
	if d.stream.Reset(nil); !c.open && len(data) <= longestReused && reusable {
		c.decoders.Put(d)
	}
	return value, nil
}

func refusal(cause error) error { return &errhandler.Error{Class: errhandler.ErrType, Err: cause} }
