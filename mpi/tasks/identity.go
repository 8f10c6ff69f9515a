package tasks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/codec"
)

type digest = [sha256.Size]byte

// function is what a journal knows of the function of a Map.
type function struct {
	// id covers the name or the key, and the types of the inputs and the results.
	id   digest
	name string
	// literalTypes covers only the types, if the function is a literal without a key. Its name is then a number, which an edit may give to another literal.
	literalTypes digest
	// isClosure says that the function has no key, and that others of its name may have captured other values.
	isClosure bool
	// address tells those apart within a process.
	address unsafe.Pointer
}

var (
	literalName = regexp.MustCompile(`\.func\d`)
	// closureName also matches method values, generic functions and those of reflect.MakeFunc.
	closureName = regexp.MustCompile(literalName.String() + `|-fm$|\[\.\.\.\]|^reflect\.`)
)

func identify[In, Out any](fn func(context.Context, In) (Out, error), key string) function {
	var f function
	var types bytes.Buffer
	describe(&types, reflect.TypeFor[In](), map[reflect.Type]bool{})
	describe(&types, reflect.TypeFor[Out](), map[reflect.Type]bool{})
	if key == "" {
		f.name = nameOf(reflect.ValueOf(fn).Pointer())
		f.isClosure, f.address = closureName.MatchString(f.name), *(*unsafe.Pointer)(unsafe.Pointer(&fn))
	}
	if literalName.MatchString(f.name) {
		f.literalTypes = sha256.Sum256(types.Bytes())
	}
	f.id = sha256.Sum256(fmt.Appendf(nil, "%q %q %s", f.name, key, &types))
	return f
}

// nameOf tells the instances of a generic function apart by their places in this build, since Go leaves the type arguments out.
func nameOf(code uintptr) string {
	name := runtime.FuncForPC(code).Name()
	if !strings.HasSuffix(name, "[...]") {
		return name
	}
	return fmt.Sprintf("%s at %#x in %x", name, code-reflect.ValueOf(buildID).Pointer(), build())
}

// describe writes a type's name and structure. A result that lacks a new
// field would load with a zero there, which is not what the function gives now.
func describe(w io.Writer, t reflect.Type, seen map[reflect.Type]bool) {
	name := t.Kind().String()
	if t.Name() != "" {
		name = t.String() + " " + name
	}
	_, _ = fmt.Fprintf(w, "(%s", name)
	defer func() { _, _ = io.WriteString(w, ")") }()
	if seen[t] || encodesItself(t) {
		return
	}
	seen[t] = t.Name() != ""
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if !codec.IsLeftOut(field) {
				_, _ = fmt.Fprintf(w, " %s", field.Name)
				describe(w, field.Type, seen)
			}
		}
	case reflect.Map:
		describe(w, t.Key(), seen)
		describe(w, t.Elem(), seen)
	case reflect.Array:
		_, _ = fmt.Fprintf(w, " %d", t.Len())
		describe(w, t.Elem(), seen)
	case reflect.Slice, reflect.Pointer:
		describe(w, t.Elem(), seen)
	default:
	}
}

func encodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[gob.GobEncoder]()) || pointer.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

// taskIDs returns each task's ID. Equal inputs are separate tasks, so an ID counts the earlier occurrences of its input.
func taskIDs[In any](function digest, inputs []In, fail func(task int, err error)) []digest {
	ids, occurrences := make([]digest, len(inputs)), map[digest]uint64{}
	var text []byte
	for task, input := range inputs {
		sum, err := codec.Digest(input)
		if err != nil {
			fail(task, err)
		}
		text = binary.LittleEndian.AppendUint64(append(append(text[:0], function[:]...), sum[:]...), occurrences[sum])
		occurrences[sum]++
		ids[task] = sha256.Sum256(text)
		call.NoteProgress()
	}
	return ids
}
