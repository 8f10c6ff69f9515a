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

	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// adoptVersion1 copies version 1's results into entries of this Map's, and returns how many. They name no function,
// but version 1 gave a journal to the first Map that had its inputs, so the first whose results fit claims them.
// After a death in the middle, that Map's next run copies the rest.
func (d *dealer[In, Out]) adoptVersion1(h *history) (adopted int) {
	j := d.log.journal
	if len(h.old) == 0 || j.OldTasks > uint64(len(d.inputs)) {
		return 0
	}
	inputs := d.inputs[:j.OldTasks] // Any further ones have been added since.
	if hasCycle(reflect.ValueOf(inputs), 0) || version1Digest(inputs) != j.OldDigest {
		return 0
	}
	for task, input := range inputs {
		s, there := h.old[task]
		_, hasNewer := h.results[task]
		if !there || hasNewer || h.ambiguous[task] || !survivesGob(input) {
			continue
		}
		value, fits := convertVersion1[Out](s.value)
		if !fits {
			continue
		}
		if adopted == 0 {
			j.append(entry{Kind: kindClaimed}, h.function.id, nil)
		}
		adopted++
		d.log.addResult(task, s.rank, s.tries, value)
		h.results[task] = stored{s.rank, s.tries, value, ownOrigin()}
		delete(h.old, task)
	}
	return adopted
}

// survivesGob tells whether version 1's task has seen the whole input. Gob drops unexported fields and pointers to zero.
func survivesGob[In any](input In) bool {
	if codec.IsZero(&input) {
		return true
	}
	var stream bytes.Buffer
	var seen In
	if gob.NewEncoder(&stream).Encode(&input) != nil || gob.NewDecoder(&stream).Decode(&seen) != nil {
		return false
	}
	want, err := codec.Digest(input)
	got, _ := codec.Digest(seen)
	return err == nil && got == want
}

// convertVersion1 encodes a result anew, if it fits the type. A nil result has no bytes there.
func convertVersion1[Out any](data []byte) (converted []byte, fits bool) {
	var value Out
	var err error
	if len(data) > 0 {
		value, err = codec.Decode[Out](data)
	}
	kind := reflect.TypeFor[Out]().Kind()
	if err != nil || len(data) == 0 && kind != reflect.Pointer && kind != reflect.Interface {
		return nil, false
	}
	converted, err = codec.Encode(value)
	return converted, err == nil
}

// deepest is the depth from which a value is taken for a cycle, which version 1 could not store.
const deepest = 10_000

// hasCycle walks what version1Digest would.
func hasCycle(v reflect.Value, depth int) bool {
	if !v.IsValid() || codec.GobUsesOwnEncoding(v.Type()) {
		return false
	}
	leadsToCycle := func(inner reflect.Value) bool { return depth >= deepest || hasCycle(inner, depth+1) }
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return leadsToCycle(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for key, element := range v.Seq2() {
			if leadsToCycle(key) || leadsToCycle(element) {
				return true
			}
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && leadsToCycle(value) {
				return true
			}
		}
	}
	return false
}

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
