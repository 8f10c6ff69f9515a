package native

import (
	"fmt"
	"hash/fnv"
	"math"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
)

// record is an element type that is no scalar. It travels as bytes.
type record struct {
	goType reflect.Type
	hash   uint32
	// refusal says why it cannot travel, if so.
	refusal error
}

var records struct {
	types sync.Map // from reflect.Type to Type
	// adding guards changes to all, in which record n has the index n-1.
	adding sync.Mutex
	all    atomic.Pointer[[]record]
}

func knownRecords() []record {
	all := records.all.Load()
	if all != nil {
		return *all
	}
	return nil
}

func (t Type) record() *record { return &knownRecords()[t&^refusedBit&recordMask>>recordShift-1] }

func recordOf(goType reflect.Type) Type {
	if t, known := records.types.Load(goType); known {
		return t.(Type)
	}
	records.adding.Lock()
	defer records.adding.Unlock()
	if t, known := records.types.Load(goType); known {
		return t.(Type)
	}
	r, t := record{goType: goType, refusal: refusalOf(goType)}, Type(Uint8.Code())
	if r.refusal != nil {
		t |= 1<<sizeShift | refusedBit
	} else {
		t, r.hash = t|Type(goType.Size())<<sizeShift, layoutHash(goType)
	}
	all := append(knownRecords(), r)
	records.all.Store(&all)
	t |= Type(len(all)) << recordShift
	records.types.Store(goType, t)
	return t
}

// Check refuses a type whose values mean nothing in another process.
func (t Type) Check() error {
	if !t.Refused() {
		return nil
	}
	return &errhandler.Error{Class: errhandler.ErrType, Err: t.record().refusal}
}

func refusalOf(goType reflect.Type) error {
	const advice = "only types without pointers can be elements; use SendValue, BcastValue and the other value calls"
	field, culprit := findPointer(goType)
	switch {
	case culprit != nil && field != "":
		return fmt.Errorf("the field %s of %v is a %v: %s", strings.TrimPrefix(field, "."), goType, culprit, advice)
	case culprit != nil:
		return fmt.Errorf("the elements are of type %v: %s", goType, advice)
	case goType.Size() == 0 || goType.Size() > math.MaxInt32:
		return fmt.Errorf("%v has %d bytes, and an element has 1 to %d", goType, goType.Size(), math.MaxInt32)
	}
	return nil
}

// findPointer returns the first part of a type that holds a pointer, and the way to it.
func findPointer(goType reflect.Type) (path string, culprit reflect.Type) {
	switch goType.Kind() {
	case reflect.Array:
		path, culprit = findPointer(goType.Elem())
		if path != "" {
			path = "[i]" + path
		}
		return path, culprit
	case reflect.Struct:
		for field := range goType.Fields() {
			path, culprit = findPointer(field.Type)
			if culprit != nil {
				return "." + field.Name + path, culprit
			}
		}
	default:
		if scalarOfKind[goType.Kind()] == 0 {
			return "", goType
		}
	}
	return "", nil
}

// run is scalars of one type that follow each other.
type run struct {
	scalar     Type
	start, end uintptr
}

// layoutHash covers the size and where each scalar lies, and no names.
func layoutHash(goType reflect.Type) uint32 {
	hash := fnv.New32a()
	var open run
	walkScalars(goType, 0, func(next run) {
		if next.scalar == open.scalar && next.start == open.end {
			open.end = next.end
			return
		}
		_, _ = fmt.Fprintln(hash, open.scalar.Code(), open.start, open.end)
		open = next
	})
	_, _ = fmt.Fprintln(hash, open.scalar.Code(), open.start, open.end, goType.Size())
	return hash.Sum32() | 1<<31 // No scalar has that bit.
}

func walkScalars(goType reflect.Type, at uintptr, visit func(run)) {
	inner := goType
	for inner.Kind() == reflect.Array {
		inner = inner.Elem()
	}
	if inner.Kind() != reflect.Struct && goType.Size() > 0 {
		visit(run{scalarOfKind[inner.Kind()], at, at + goType.Size()})
		return
	}
	for end := at + goType.Size(); at < end; at += inner.Size() {
		for field := range inner.Fields() {
			walkScalars(field.Type, at+field.Offset, visit)
		}
	}
}

// NameOfHash names the type that has the hash, as far as this rank knows it.
func NameOfHash(hash uint32) string {
	if hash == 0 {
		return "none"
	}
	if int(hash) <= len(scalars) {
		return scalars[hash-1].name
	}
	for _, r := range knownRecords() {
		if r.hash == hash {
			return fmt.Sprintf("%v (layout %04x)", r.goType, uint16(hash))
		}
	}
	return fmt.Sprintf("a struct or array (layout %04x)", uint16(hash))
}
