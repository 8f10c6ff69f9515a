package campaign

import (
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// This file makes values and takes their fingerprints. It shares nothing with the codec that it is to check.

// filler draws values of any type.
type filler struct {
	*rand.Rand
	// dynamic are the registered types, which an interface may hold.
	dynamic []reflect.Type
}

// deepest is the level of pointers, slices, maps and interfaces at which all are nil.
const deepest = 5

// fieldOf makes an unexported field usable. The struct must be addressable.
func fieldOf(v reflect.Value, i int) reflect.Value {
	return reflect.NewAt(v.Type().Field(i).Type, v.Field(i).Addr().UnsafePointer()).Elem()
}

// isState is false for the fields that a resumed program cannot expect back.
func isState(field reflect.StructField) bool {
	return field.Tag.Get("mpi") != "-" && field.Tag.Get("campaign") != "new"
}

// fill sets every part of the state in v, which must be addressable, and leaves its padding alone.
func (f filler) fill(v reflect.Value, depth int) {
	switch place := v.Addr().Interface().(type) {
	case *time.Time:
		*place = pick(f.Rand, time.Time{}, time.Unix(f.Int64N(1<<32), f.Int64N(1e9)).In(pick(f.Rand, time.UTC, time.FixedZone("", 5400))))
	case *big.Int:
		*place = *new(big.Int).Lsh(big.NewInt(int64(f.integer())), f.UintN(200))
	case *ring:
		*place = ring{Weight: f.float()}
		place.Next = &ring{Weight: f.float()}
		place.Next.Next = &ring{f.float(), place.Next}
	default:
		f.fillByKind(v, depth)
	}
}

func (f filler) fillByKind(v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(int64(f.integer()))
	case v.CanUint():
		v.SetUint(f.integer())
	case v.CanFloat():
		v.SetFloat(f.float())
	case v.CanComplex():
		v.SetComplex(complex(f.float(), f.float()))
	case kind == reflect.Bool:
		v.SetBool(f.IntN(2) == 0)
	case kind == reflect.String:
		v.SetString(pick(f.Rand, "", "größe", "\x00\xff", fmt.Sprint(f.Uint32())))
	case kind == reflect.Array:
		for i := range v.Len() {
			f.fill(v.Index(i), depth)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if isState(v.Type().Field(i)) {
				f.fill(fieldOf(v, i), depth)
			}
		}
	case depth >= deepest || f.IntN(5) == 0:
		v.SetZero()
	default:
		f.fillReference(v, depth+1)
	}
}

func (f filler) fillReference(v reflect.Value, depth int) {
	draw := func(goType reflect.Type) reflect.Value {
		fresh := reflect.New(goType).Elem()
		f.fill(fresh, depth)
		return fresh
	}
	switch goType := v.Type(); goType.Kind() {
	case reflect.Pointer:
		v.Set(draw(goType.Elem()).Addr())
	case reflect.Interface:
		v.Set(draw(pick(f.Rand, f.dynamic...)))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(goType, 0, 0))
		for range f.IntN(4) {
			v.Set(reflect.Append(v, draw(goType.Elem())))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(goType))
		for range f.IntN(5) {
			v.SetMapIndex(draw(goType.Key()), draw(goType.Elem()))
		}
	default: // A channel or a function stays nil, and must be refused all the same.
	}
}

func (f filler) integer() uint64 {
	return pick(f.Rand, 0, 0, 1, math.MaxUint64, 1<<63, f.Uint64(), f.Uint64())
}

func (f filler) float() float64 {
	nan := math.Float64frombits(0x7ff8<<48 | f.Uint64())
	return pick(f.Rand, 0, math.Copysign(0, -1), nan, math.Inf(-1), math.SmallestNonzeroFloat64, f.NormFloat64(), f.NormFloat64())
}

// fingerprint differs if any bit of the state does, or if an empty slice or map has taken the place of nil.
func fingerprint[T any](value *T) uint64 {
	hash := fnv.New64a()
	writeState(hash, reflect.ValueOf(value).Elem())
	return hash.Sum64()
}

func fingerprintOfCopy(v reflect.Value) uint64 {
	hash, addressable := fnv.New64a(), reflect.New(v.Type()).Elem()
	addressable.Set(v)
	writeState(hash, addressable)
	return hash.Sum64()
}

func writeState(w io.Writer, v reflect.Value) {
	write := func(words ...any) { _, _ = fmt.Fprintln(w, words...) }
	switch place := v.Addr().Interface().(type) {
	case *time.Time:
		write(place.Format(time.RFC3339Nano))
		return
	case *big.Int:
		write(place.String())
		return
	case *ring:
		for at, i := place, 0; at != nil && i < 4; at, i = at.Next, i+1 {
			write(math.Float64bits(at.Weight), at == place.Next)
		}
		return
	}
	switch v.Kind() {
	case reflect.String:
		write(v.Len(), v.String())
	case reflect.Struct:
		for i := range v.NumField() {
			if isState(v.Type().Field(i)) {
				writeState(w, fieldOf(v, i))
			}
		}
	case reflect.Array, reflect.Slice:
		write(v.Len(), v.Kind() == reflect.Slice && v.IsNil())
		for i := range v.Len() {
			writeState(w, v.Index(i))
		}
	case reflect.Map:
		var entries []uint64
		for key, value := range v.Seq2() {
			entries = append(entries, mix(fingerprintOfCopy(key), fingerprintOfCopy(value)))
		}
		slices.Sort(entries)
		write(v.IsNil(), entries)
	case reflect.Pointer, reflect.Interface:
		write(v.IsNil())
		if !v.IsNil() {
			write(v.Elem().Type(), fingerprintOfCopy(v.Elem()))
		}
	default:
		_, _ = w.Write(unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size()))
	}
}

// mix gives a number that depends on every bit of the given ones, and on their order.
func mix(numbers ...uint64) (mixed uint64) {
	for _, n := range numbers {
		mixed = rand.NewPCG(mixed, n).Uint64()
	}
	return mixed
}
