package export

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// drawType makes types with padding, blank fields, and arrays and structs of no size.
func drawType(t *rapid.T, depth int) reflect.Type {
	choice := rapid.IntRange(0, 2).Draw(t, "kind")
	switch {
	case depth == 0 || choice == 0:
		return reflect.TypeOf(rapid.SampledFrom([]any{true, int8(0), uint16(0), float32(0), int64(0), complex64(0), 0i}).Draw(t, "scalar"))
	case choice == 1:
		return reflect.ArrayOf(rapid.SampledFrom([]int{2, 3, 1, 9, 0}).Draw(t, "length"), drawType(t, depth-1))
	}
	return drawStruct(t, depth)
}

func drawStruct(t *rapid.T, depth int) reflect.Type {
	fields := make([]reflect.StructField, rapid.SampledFrom([]int{2, 3, 1, 4, 0}).Draw(t, "fields"))
	for i := range fields {
		name := fmt.Sprint("f", i)
		if rapid.IntRange(0, 7).Draw(t, "blank") == 7 {
			name = "_"
		}
		fields[i] = reflect.StructField{Name: name, PkgPath: "export", Type: drawType(t, depth-1)}
	}
	return reflect.StructOf(fields)
}

// describe gives the lines that a file has for a type.
func describe(path string, goType reflect.Type, offset uintptr) (text string) {
	switch goType.Kind() {
	case reflect.Array:
		return describe(fmt.Sprintf("%s[%d]", path, goType.Len()), goType.Elem(), offset)
	case reflect.Struct:
		for field := range goType.Fields() {
			text += describe(path+"."+field.Name, field.Type, offset+field.Offset)
		}
		return text
	}
	return fmt.Sprintf("\n%s %v at %d", path, goType, offset)
}

// placesInGo lists every scalar that has a name, with its offset.
func placesInGo(path string, goType reflect.Type, offset uintptr) (places []string) {
	switch goType.Kind() {
	case reflect.Array:
		for i := range uintptr(goType.Len()) {
			places = append(places, placesInGo(path, goType.Elem(), offset+i*goType.Elem().Size())...)
		}
	case reflect.Struct:
		for field := range goType.Fields() {
			if field.Name != "_" {
				places = append(places, placesInGo(path+"."+field.Name, field.Type, offset+field.Offset)...)
			}
		}
	default:
		places = []string{fmt.Sprint(path, scalars[goType.String()].numpy, " at ", offset)}
	}
	return places
}

func (l layout) places(path string, shift int64) (places []string) {
	for i := range elementCount(l.extents) {
		if l.numpy != "" {
			places = append(places, fmt.Sprint(path, l.numpy, " at ", l.offset+shift+i*l.bytes))
		}
		for _, field := range l.fields {
			places = append(places, field.places(path+"."+field.name, shift+i*l.bytes)...)
		}
	}
	return places
}

func TestLayoutIsRightOrRefused(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	require.NoError(t, flag.Set("rapid.checks", "5000"))
	rapid.Check(t, func(t *rapid.T) {
		goType := reflect.ArrayOf(rapid.IntRange(1, 2).Draw(t, "length"), drawStruct(t, 4))
		if goType.Size() == 0 {
			return
		}
		parsed, err := parseLayout("T"+describe("", goType, 0), int64(goType.Size()))
		if err != nil {
			require.ErrorContains(t, err, "does not tell whether", "%v", goType)
			return
		}
		require.Equal(t, placesInGo("", goType, 0), parsed.places("", 0), "%v", goType)
	})
}

func TestInvalidLayoutsAreRefused(t *testing.T) {
	for _, lines := range []string{
		"", ".A int8", ".A string at 0", ".A int8 at 1", ".A int8 at -1", ".A[9] int8 at 0", "[3] int8 at 0", "[0] int8 at 0",
		".A int32 at 0\n.B int8 at 3", ".A int8 at 0\n.B int64 at 1", ".A int8 at 0\n.A int8 at 1", ".A int8 at 0\n.B int8 at 1\n.A int8 at 2",
		".A[2].X int8 at 0\n.A[3].Y int8 at 1", ".A[4294967296][4294967296] int8 at 0", ".a'),('b int8 at 0", ".\xff int8 at 0",
		strings.Repeat(".A", maxDepth+1) + " int8 at 0",
	} {
		_, err := parseLayout("T\n"+lines, 8)
		require.Error(t, err, "%q", lines)
	}
}

// requireNested checks that the fields follow each other within their struct, as NumPy will take them to.
func requireNested(t *testing.T, l layout) {
	end := l.offset
	for i, field := range l.fields {
		require.GreaterOrEqual(t, field.offset, end)
		require.False(t, slices.ContainsFunc(l.fields[:i], func(other layout) bool { return other.name == field.name }))
		end = field.offset + field.bytes*elementCount(field.extents)
		requireNested(t, field)
	}
	require.LessOrEqual(t, end, l.offset+l.bytes)
}

func FuzzLayout(f *testing.F) {
	f.Add("T\n[2].A[3].X float32 at 0\n[2].A[3].Y bool at 4\n[2]._[2] int8 at 24\n[2].größe.Z[0] int16 at 26", uint32(56))
	f.Fuzz(func(t *testing.T, text string, bytes uint32) {
		parsed, err := parseLayout(text, int64(bytes))
		if err != nil {
			return
		}
		require.EqualValues(t, bytes, parsed.bytes*elementCount(parsed.extents))
		requireNested(t, parsed)
		require.Regexp(t, `^([][(), \d]|'(|[<|][iufcbV]\d+)'|"[\w\\]+")+$`, parsed.descr())
	})
}
