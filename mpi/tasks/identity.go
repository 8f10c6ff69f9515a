package tasks

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

type digest = [sha256.Size]byte

// function is what a journal knows of the function of a Map.
type function struct {
	// id covers the name or the key, and the types of the inputs and the results.
	id   digest
	name string
	// isNumbered says that the name has a number in it, which another build may give to another function.
	isNumbered bool
	// isClosure says that the function has no key, and that others of its name may have captured other values.
	isClosure bool
	// address tells those apart within a process.
	address unsafe.Pointer
}

var (
	// numberedName matches function literals, and the instances of generic functions.
	numberedName = regexp.MustCompile(`\.func\d|\] at `)
	// closureName also matches method values, and the functions of reflect.MakeFunc.
	closureName = regexp.MustCompile(numberedName.String() + `|-fm$|^reflect\.`)
)

func identify[In, Out any](fn func(context.Context, In) (Out, error), key string) function {
	hash := sha256.New()
	var f function
	if key == "" {
		f.name, f.address = nameOf(reflect.ValueOf(fn).Pointer()), *(*unsafe.Pointer)(unsafe.Pointer(&fn))
		f.isNumbered, f.isClosure = numberedName.MatchString(f.name), closureName.MatchString(f.name)
	}
	_, _ = fmt.Fprintf(hash, "%q %q ", f.name, key)
	describe(hash, reflect.TypeFor[In](), map[reflect.Type]bool{})
	describe(hash, reflect.TypeFor[Out](), map[reflect.Type]bool{})
	f.id = digest(hash.Sum(nil))
	return f
}

// nameOf tells the instances of a generic function apart by their places, since Go leaves the type arguments out.
func nameOf(code uintptr) string {
	name := runtime.FuncForPC(code).Name()
	if !strings.HasSuffix(name, "[...]") {
		return name
	}
	return fmt.Sprintf("%s at %#x", name, code-reflect.ValueOf(buildID).Pointer())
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
	if seen[t] || codec.EncodesItself(t) {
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
	}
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
