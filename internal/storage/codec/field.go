package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

const leaveOutTag = "`mpi:\"-\"`"

// IsLeftOut tells whether a field has the tag that keeps it from travelling.
func IsLeftOut(field reflect.StructField) bool {
	name, _, _ := strings.Cut(field.Tag.Get("mpi"), ",")
	return strings.TrimSpace(name) == "-"
}

func holdsNoData(field reflect.StructField) bool { return field.Name == "_" || isLock(field.Type) }

// isLock is true of the types that travel without their state, since one that arrived held would never be released.
func isLock(goType reflect.Type) bool {
	return goType == reflect.TypeFor[sync.Mutex]() || goType == reflect.TypeFor[sync.RWMutex]()
}

// fieldError is a failure within a struct.
type fieldError struct {
	// path lists the fields that lead to it, the outermost first.
	path  []string
	cause error
}

// longestPath keeps the message about a long list short.
const longestPath = 16

func inField(name string, cause error) error {
	failure, nested := errors.AsType[*fieldError](cause)
	if !nested {
		return &fieldError{[]string{name}, cause}
	}
	if len(failure.path) < longestPath {
		failure.path = slices.Insert(failure.path, 0, name)
	}
	return failure
}

func (e *fieldError) Error() string {
	return fmt.Sprintf("field %s: %v; the tag %s leaves a field out", strings.Join(e.path, "."), e.cause, leaveOutTag)
}

func (e *fieldError) Unwrap() error { return e.cause }

// errLostField refuses a stored field that the type lacks. It quotes the name, since that comes from the data.
func errLostField(name string, goType reflect.Type) error {
	return fmt.Errorf("it has the field %q, which %v lacks; to drop that field, declare it with the tag %s", name, goType, leaveOutTag)
}
