package tasks

import (
	"bytes"
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"encoding/gob"
	"math"
	"reflect"
	"slices"
)

// version1Digest is how a journal of version 1 knows its inputs, so it must never change.
// It covers what gob would send of them, and does not return from a cycle.
func version1Digest[In any](inputs []In) [sha256.Size]byte {
	hash := sha256.New()
	var data []byte
	for i := range inputs {
		data = appendValue(data[:0], reflect.ValueOf(&inputs[i]).Elem())
		hash.Write(data)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

func appendNumber(data []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(data, n) }

func appendText[Text string | []byte](data []byte, text Text) []byte {
	return append(appendNumber(data, uint64(len(text))), text...)
}

// ownEncoding returns the bytes of a type that encodes itself, such as time.Time.
func ownEncoding(v reflect.Value) (data []byte, has bool) {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface || reflect.PointerTo(v.Type()).NumMethod() == 0 {
		return nil, false
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	// A failure comes again when the input is sent, and is then that task's result.
	if encoder, is := reflect.TypeAssert[gob.GobEncoder](pointer); is {
		data, _ = encoder.GobEncode()
		return data, true
	}
	if encoder, is := reflect.TypeAssert[encoding.BinaryMarshaler](pointer); is {
		data, _ = encoder.MarshalBinary()
		return data, true
	}
	return nil, false
}

func appendValue(data []byte, v reflect.Value) []byte {
	if own, has := ownEncoding(v); has {
		return appendText(data, own)
	}
	kind := v.Kind()
	switch {
	case v.CanInt():
		return appendNumber(data, uint64(v.Int()))
	case v.CanUint():
		return appendNumber(data, v.Uint())
	case v.CanFloat():
		return appendNumber(data, math.Float64bits(v.Float()))
	case v.CanComplex():
		return appendNumber(appendNumber(data, math.Float64bits(real(v.Complex()))), math.Float64bits(imag(v.Complex())))
	case kind == reflect.Bool && v.Bool():
		return append(data, 1)
	case kind == reflect.String:
		return appendText(data, v.String())
	case kind == reflect.Slice && v.Type().Elem() == reflect.TypeFor[byte]():
		return appendText(data, v.Bytes())
	case kind == reflect.Slice || kind == reflect.Array:
		data = appendNumber(data, uint64(v.Len()))
		for i := range v.Len() {
			data = appendValue(data, v.Index(i))
		}
	case kind == reflect.Map:
		var pairs [][]byte
		for key, value := range v.Seq2() {
			pairs = append(pairs, appendValue(appendValue(nil, key), value))
		}
		slices.SortFunc(pairs, bytes.Compare)
		return appendText(data, slices.Concat(pairs...))
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				data = appendValue(appendText(data, field.Name), value)
			}
		}
	case kind == reflect.Pointer && !v.IsNil():
		return appendValue(append(data, 1), v.Elem())
	case kind == reflect.Interface && !v.IsNil():
		return appendValue(appendText(append(data, 1), v.Elem().Type().String()), v.Elem())
	default:
		return append(data, 0)
	}
	return data
}
