package tasks

import (
	"bytes"
	"encoding/gob"
	"reflect"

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
