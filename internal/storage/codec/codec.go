// Package codec turns users' Go values into bytes and back. A value arrives deeply equal to the one that left, with
// its floats' bits and its shared pointers, or the call fails with ErrType. docs/values.md has the rules, and docs/formats.md the format.
package codec

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
)

const (
	magic  = "MPGV"
	header = magic + "\x02"

	// maxDepth is how many pointers, slices, maps and interfaces may lie within one another.
	maxDepth = 100_000
	// leastMaxBytes bounds an encoding unless AllowBytes allows more.
	leastMaxBytes = 2 << 30
)

var allowedBytes atomic.Int64

// AllowBytes raises the size beyond which a value is not encoded.
func AllowBytes(limit int) { allowedBytes.Store(int64(limit)) }

// Parts is an encoded value in pieces. The long ones are the value's own memory.
type Parts [][]byte

// Len returns the bytes of all pieces.
func (p Parts) Len() (length int) {
	for _, part := range p {
		length += len(part)
	}
	return length
}

// Join returns the encoding in one piece, which shares no memory with the value.
func (p Parts) Join() []byte {
	if len(p) == 1 {
		return p[0]
	}
	return bytes.Join(p, nil)
}

// Check fails with ErrType if no value of T can travel.
func Check[T any]() error {
	_, err := shapeOf(reflect.TypeFor[*T]())
	return cannotEncode[T](err)
}

// EncodeParts encodes *value without copying its long slices. It fails with ErrType or ErrValueTooLarge.
func EncodeParts[T any](value *T) (Parts, error) {
	e := newEncoder()
	defer e.release()
	if err := e.encodeRoot(reflect.ValueOf(value)); err != nil {
		return nil, cannotEncode[T](err)
	}
	return e.parts(true), nil
}

// Encode is [EncodeParts] in one piece.
func Encode[T any](value T) ([]byte, error) {
	parts, err := EncodeParts(&value)
	return parts.Join(), err
}

// Digest identifies a value, whatever the process and the order of its maps. Different values have
// different digests. So may equal ones, if they share pointers differently or their own encodings vary.
func Digest[T any](value T) ([sha256.Size]byte, error) {
	e := newEncoder()
	defer e.release()
	if err := e.encodeRoot(reflect.ValueOf(&value)); err != nil {
		return [sha256.Size]byte{}, cannotEncode[T](err)
	}
	hash := sha256.New()
	for _, part := range e.parts(false) {
		hash.Write(part)
	}
	return [sha256.Size]byte(hash.Sum(nil)), nil
}

// Decode gives a new value, whose long slices may lie in data. It fails with ErrType.
func Decode[T any](data []byte) (T, error) {
	value := new(T)
	if _, err := decodeInto(data, value); err != nil {
		var none T
		return none, err
	}
	return *value, nil
}

// Prepare is [Decode] for a variable, which does not change until keep is called.
func Prepare[T any](data []byte, variable *T) (keep func(), err error) {
	value := new(T)
	pointsToItself, err := decodeInto(data, value)
	return func() {
		old, loaded := reflect.ValueOf(variable).Elem(), reflect.ValueOf(value).Elem()
		switch {
		case pointsToItself: // A copy would still point into value, so the data are decoded again in place.
			old.SetZero()
			_, _ = decodeInto(data, variable)
		case pointsToGenerator(old) && !loaded.IsNil():
			old.Elem().Set(loaded.Elem())
		default:
			*variable = *value
		}
	}, err
}

// pointsToGenerator tells whether v points to a random generator or source. Such a variable keeps its pointer and gets
// the state behind it, since a rand.Rand that shares the source would otherwise go on with the old one.
func pointsToGenerator(v reflect.Value) bool {
	return v.Kind() == reflect.Pointer && !v.IsNil() && strings.HasPrefix(v.Type().Elem().PkgPath(), "math/rand")
}

func decodeInto[T any](data []byte, zero *T) (pointsToItself bool, err error) {
	if err := Check[T](); err != nil {
		return false, err
	}
	switch {
	case len(data) < len(header) || string(data[:len(magic)]) != magic:
		err = errors.New("the data are no encoded Go value")
	case data[len(magic)] == 1:
		err = decodeVersion1(data[len(header):], reflect.ValueOf(zero))
	case data[len(magic)] == header[len(magic)]:
		pointsToItself, err = decodeRoot(data, reflect.ValueOf(zero))
	default:
		err = fmt.Errorf("it has encoding version %d, which this program does not know", data[len(magic)])
	}
	if err != nil {
		return false, &errhandler.Error{Class: errhandler.ErrType, Err: fmt.Errorf("the value is no %v: %w", reflect.TypeFor[T](), err)}
	}
	return pointsToItself, nil
}

func cannotEncode[T any](cause error) error {
	if cause == nil {
		return nil
	}
	class := errhandler.ErrType
	if errors.Is(cause, errTooLarge) {
		class = errhandler.ErrValueTooLarge
	}
	return &errhandler.Error{Class: class, Err: fmt.Errorf("a %v cannot be encoded: %w", reflect.TypeFor[T](), cause)}
}
