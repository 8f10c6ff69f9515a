package checkpoint

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/item"
	"github.com/mpiguard/mpiguard/internal/native"
)

// The codes that follow the scalars'.
const (
	recordCode = 13 + iota
	encodedCode
	perRankCode
)

// element is the type of a stored item's elements.
type element struct {
	code  uint8
	bytes int64
	// text is empty for a scalar. Otherwise it is the Go type's name, and for a record a further line for each field.
	text string
}

func elementOf(spec *item.Spec) element {
	switch {
	case spec.Form == item.Encoded:
		return element{encodedCode, 1, spec.GoType.String()}
	case spec.Form == item.PerRank:
		return element{perRankCode, 1, spec.GoType.String()}
	case spec.Type.IsRecord() && !spec.Type.Refused():
		lines := appendFields([]string{spec.GoType.String()}, "", spec.GoType, 0)
		return element{recordCode, int64(spec.Type.Size()), strings.Join(lines, "\n")}
	}
	return element{code: spec.Type.Code(), bytes: int64(spec.Type.Size())}
}

var sameAs = map[reflect.Kind]reflect.Kind{reflect.Int: reflect.Int64, reflect.Uint: reflect.Uint64, reflect.Uintptr: reflect.Uint64}

// appendFields covers the fields' names too: two of one type that have changed places would be misread.
func appendFields(lines []string, path string, goType reflect.Type, offset uintptr) []string {
	for ; goType.Kind() == reflect.Array; goType = goType.Elem() {
		path += fmt.Sprintf("[%d]", goType.Len())
	}
	kind := goType.Kind()
	if same, has := sameAs[kind]; has {
		kind = same
	}
	if kind != reflect.Struct {
		return append(lines, fmt.Sprintf("%s %v at %d", path, kind, offset))
	}
	for field := range goType.Fields() {
		lines = appendFields(lines, path+"."+field.Name, field.Type, offset+field.Offset)
	}
	return lines
}

func (e element) String() string {
	if scalar, is := native.Scalar(e.code); is {
		return scalar.String()
	}
	name, _, _ := strings.Cut(e.text, "\n")
	return map[uint8]string{encodedCode: "encoded ", perRankCode: "per-rank "}[e.code] + name
}

// fields ends with a line for the size, so that neither of two lists can be the start of the other.
func (e element) fields() []string {
	return append(strings.Split(e.text, "\n")[1:], fmt.Sprintf("the end at %d", e.bytes))
}

// check compares a stored type with the program's. A type may have changed its name.
func (e element) check(name string, wanted element) error {
	if e.code != wanted.code {
		return core.Refuse(errhandler.ErrType, "%q holds %v, not %v", name, e, wanted)
	}
	had, has := e.fields(), wanted.fields()
	if slices.Equal(had, has) {
		return nil
	}
	i := 0
	for i < min(len(had), len(has))-1 && had[i] == has[i] {
		i++
	}
	return core.Refuse(errhandler.ErrType, "%q holds %v in another layout: it was saved with %q, where %v has %q", name, e, had[i], wanted, has[i])
}
