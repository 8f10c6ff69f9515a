package checkpointfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
)

// scalars is indexed by code, as package native's table is.
var scalars = [...]struct {
	name  string
	bytes int64
}{
	{"int8", 1}, {"int16", 2}, {"int32", 4}, {"int64", 8}, {"uint8", 1}, {"uint16", 2}, {"uint32", 4}, {"uint64", 8},
	{"float32", 4}, {"float64", 8}, {"complex64", 8}, {"complex128", 16}, {"bool", 1},
}

// The codes that follow the scalars'.
const (
	RecordCode = 13 + iota
	EncodedCode
	PerRankCode
)

// Element is the type of a stored item's elements.
type Element struct {
	Code  uint8
	Bytes int64
	// Text is empty for a scalar. Otherwise it is the Go type's name, and for a record
	// a further line for each field, such as ".Place[2] float64 at 0".
	Text string
}

// Scalar returns the scalar that has the code, if there is one.
func Scalar(code uint8) (Element, bool) {
	if int(code) >= len(scalars) {
		return Element{}, false
	}
	return Element{Code: code, Bytes: scalars[code].bytes}, true
}

func (e Element) String() string {
	if int(e.Code) < len(scalars) {
		return scalars[e.Code].name
	}
	name, _, _ := strings.Cut(e.Text, "\n")
	return map[uint8]string{EncodedCode: "encoded ", PerRankCode: "per-rank "}[e.Code] + name
}

// Fields describes a record's layout. It ends with a line for the size, so that neither of two lists can be the start of the other.
func (e Element) Fields() []string {
	return append(strings.Split(e.Text, "\n")[1:], fmt.Sprintf("the end at %d", e.Bytes))
}

// Check fails with ErrType unless the named item's stored type has the layout that the program wants. The type's own name may differ.
func (e Element) Check(name string, wanted Element) error {
	if e.Code != wanted.Code {
		return refuse(errhandler.ErrType, "%q holds %v, not %v", name, e, wanted)
	}
	had, has := e.Fields(), wanted.Fields()
	if slices.Equal(had, has) {
		return nil
	}
	i := 0
	for i < min(len(had), len(has))-1 && had[i] == has[i] {
		i++
	}
	return refuse(errhandler.ErrType, "%q holds %v in another layout: it was saved with %q, where %v has %q", name, e, had[i], wanted, has[i])
}
