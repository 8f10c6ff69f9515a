package codec

import (
	"flag"
	"fmt"
	"math"
	"math/big"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/errhandler"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "1000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// exactText shows all that a value without cycles holds, and shares no code with the codec.
func exactText(v reflect.Value) string {
	var inner []string
	kind := v.Kind()
	switch {
	case slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map}, kind) && v.IsNil():
		return "nil"
	case v.CanFloat():
		return fmt.Sprintf("%x", math.Float64bits(v.Float()))
	case v.CanComplex():
		return fmt.Sprintf("%x %x", math.Float64bits(real(v.Complex())), math.Float64bits(imag(v.Complex())))
	case kind == reflect.Pointer || kind == reflect.Interface:
		inner = []string{v.Elem().Type().String(), exactText(v.Elem())}
	case kind == reflect.Struct:
		for _, f := range v.Fields() {
			inner = append(inner, exactText(f))
		}
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		for key, element := range v.Seq2() {
			inner = append(inner, exactText(key)+":"+exactText(element))
		}
		slices.Sort(inner)
	default:
		return fmt.Sprintf("%#v", v)
	}
	return "{" + strings.Join(inner, " ") + "}"
}

var scalarTypes = []reflect.Type{
	reflect.TypeFor[bool](), reflect.TypeFor[int8](), reflect.TypeFor[int](), reflect.TypeFor[uint8](), reflect.TypeFor[uint16](),
	reflect.TypeFor[float32](), reflect.TypeFor[float64](), reflect.TypeFor[complex64](), reflect.TypeFor[string](),
}

func drawType(t *rapid.T, depth int) reflect.Type {
	switch rapid.IntRange(0, min(depth*10, 7)).Draw(t, "kind") {
	case 1:
		return reflect.PointerTo(drawType(t, depth-1))
	case 2:
		return reflect.SliceOf(drawType(t, depth-1))
	case 3:
		return reflect.ArrayOf(rapid.IntRange(0, 3).Draw(t, "length"), drawType(t, depth-1))
	case 4:
		return reflect.MapOf(drawType(t, 0), drawType(t, depth-1))
	case 5:
		return reflect.TypeFor[any]()
	case 6, 7:
		fields := make([]reflect.StructField, rapid.IntRange(0, 4).Draw(t, "fields"))
		for i := range fields {
			fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: drawType(t, depth-1)}
			if rapid.Bool().Draw(t, "unexported") {
				fields[i].Name, fields[i].PkgPath = fmt.Sprint("f", i), "codec"
			}
		}
		return reflect.StructOf(fields)
	}
	return rapid.SampledFrom(scalarTypes).Draw(t, "scalar")
}

// drawValue returns an addressable one.
func drawValue(t *rapid.T, goType reflect.Type) reflect.Value {
	v := reflect.New(goType).Elem()
	float := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{math.NaN(), math.Copysign(0, -1), math.Inf(-1)}))
	length := rapid.IntRange(-1, 3).Draw(t, "length")
	kind := v.Kind()
	switch {
	case length < 0:
	case v.CanFloat():
		v.SetFloat(float.Draw(t, "float"))
	case v.CanComplex():
		v.SetComplex(complex(float.Draw(t, "real"), float.Draw(t, "imaginary")))
	case v.CanInt(), v.CanUint():
		v.Set(reflect.ValueOf(rapid.Int64().Draw(t, "integer")).Convert(goType))
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
	case kind == reflect.Pointer:
		v.Set(drawValue(t, goType.Elem()).Addr())
	case kind == reflect.Interface:
		v.Set(drawValue(t, rapid.SampledFrom(append(scalarTypes, reflect.TypeFor[*Circle](), reflect.TypeFor[private]())).Draw(t, "concrete")))
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(goType))
		for range length {
			v.SetMapIndex(drawValue(t, goType.Key()), drawValue(t, goType.Elem()))
		}
	case kind == reflect.Struct:
		for _, f := range v.Fields() {
			reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem().Set(drawValue(t, f.Type()))
		}
	default:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(goType, length, length))
		}
		for _, element := range v.Seq2() {
			element.Set(drawValue(t, goType.Elem()))
		}
	}
	return v
}

func TestGeneratedTypesTravel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		goType := drawType(t, 4)
		value, got, e := drawValue(t, goType), reflect.New(goType), newEncoder()
		require.NoError(t, e.encodeRoot(value.Addr()))
		data := e.parts(true).Join()
		_, err := decodeRoot(data, got)
		require.NoError(t, err)
		require.Equal(t, exactText(value), exactText(got.Elem()))
		require.True(t, sameValues(value, got.Elem()))

		_, err = decodeRoot(data[:rapid.IntRange(len(header), len(data)-1).Draw(t, "cut")], reflect.New(goType))
		require.Error(t, err)
	})
}

func TestWritesShowWhereTheyDidBefore(t *testing.T) {
	type views struct {
		Pairs   [][][2]int
		Pair    []*[2]int
		Numbers [][]int
	}
	writeThrough := func(v *views) {
		count := 0
		write := func(numbers []int) {
			for i := range numbers {
				count++
				numbers[i] = 3*numbers[i] + count
			}
		}
		for i := range v.Pairs {
			for j := range v.Pairs[i] {
				write(v.Pairs[i][j][:])
			}
			write(v.Pair[i][:])
			write(v.Numbers[i])
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		memory, v := make([][2]int, 12), new(views)
		for range rapid.IntRange(1, 5).Draw(t, "views") {
			start, index := rapid.IntRange(0, 8).Draw(t, "start"), rapid.IntRange(0, 11)
			v.Pairs = append(v.Pairs, memory[start:][:rapid.IntRange(0, 4).Draw(t, "length")])
			v.Pair = append(v.Pair, &memory[index.Draw(t, "pair")])
			edges := rapid.SampledFrom([][2]int{{0, 1}, {0, 2}, {1, 2}}).Draw(t, "edges")
			v.Numbers = append(v.Numbers, memory[index.Draw(t, "numbers")][edges[0]:edges[1]])
		}
		data, err := Encode(v)
		require.NoError(t, err)
		got, err := Decode[*views](data)
		require.NoError(t, err)
		writeThrough(v)
		writeThrough(got)
		require.Equal(t, v, got)
	})
}

func TestDigestsTellValuesApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.MapOf(rapid.IntRange(0, 3), rapid.SliceOfN(rapid.SampledFrom([]any{0, 0.0, "", Circle{}, &Circle{}}), 0, 1))
		a, b := values.Draw(t, "a"), values.Draw(t, "b")
		first, err := Digest(a)
		require.NoError(t, err)
		second, err := Digest(b)
		require.NoError(t, err)
		require.Equal(t, reflect.DeepEqual(a, b), first == second)
	})
}

type fuzzed struct {
	nested[counted] `mpi:"-"`
	Flags           []bool
	Rows            [][]float64
	Names           map[any]*fuzzed
	Kids            []fuzzed
	When            time.Time
	Wide            [2]int64
}

func FuzzDecode(f *testing.F) {
	seed := fuzzed{Flags: []bool{true}, Rows: [][]float64{{1}, {}}, Kids: make([]fuzzed, 2)}
	seed.Names = map[any]*fuzzed{"a": &seed, Circle{}: nil}
	f.Add(encoded(f, &seed))
	cells := make([]float64, 4)
	seed.Rows, seed.Names["b"], seed.Kids[1].Rows = [][]float64{cells[1:], cells[:2]}, &seed.Kids[0], seed.Rows[1:]
	f.Add(encoded(f, &seed))
	f.Add(encoded(f, nested[counted]{Shapes: []any{&Square{Inner: []any{private{}}}}, Big: big.NewInt(1)}))
	f.Add(version1File(f, "nested"))
	f.Add(append(encoded(f, fuzzed{})[:len(encoded(f, fuzzed{}))-36], "\x01\xff\xff\xff\xff\xff\x0f"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, first := Decode[fuzzed](data)
		_, second := Decode[nested[counted]](data)
		runtime.ReadMemStats(&after)
		// Package gob may take a chunk of 10 MB on the word of a stream.
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20+1000*len(data)))
		for _, err := range []error{first, second} {
			if err != nil {
				require.ErrorIs(t, err, errhandler.ErrType)
			}
		}
	})
}
