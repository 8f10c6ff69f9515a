package export

import (
	"errors"
	"fmt"
	"go/token"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// scalar has a Go type's size and alignment, and its names in the two formats.
type scalar struct {
	bytes, align int64
	numpy, vtk   string
}

var scalars = map[string]scalar{
	"int8": {1, 1, "|i1", "Int8"}, "int16": {2, 2, "<i2", "Int16"}, "int32": {4, 4, "<i4", "Int32"}, "int64": {8, 8, "<i8", "Int64"},
	"uint8": {1, 1, "|u1", "UInt8"}, "uint16": {2, 2, "<u2", "UInt16"}, "uint32": {4, 4, "<u4", "UInt32"}, "uint64": {8, 8, "<u8", "UInt64"},
	"float32": {4, 4, "<f4", "Float32"}, "float64": {8, 8, "<f8", "Float64"},
	"complex64": {8, 4, "<c8", "Float32"}, "complex128": {16, 8, "<c16", "Float64"},
	"bool": {1, 1, "|b1", "UInt8"},
}

// maxDepth keeps nested structs within what Python's parser takes.
const maxDepth = 64

// layout is a scalar or a struct, or an array of either.
type layout struct {
	name string
	// offset counts from the start of the item's element.
	offset  int64
	extents []int
	// bytes and align are those of one scalar or struct.
	bytes, align int64
	// numpy is empty for a struct.
	numpy  string
	fields []layout
	// mayBeLonger is true of a struct whose bytes are only a lower bound. The file does not
	// list a field of type struct{}, and Go pads a struct that ends in one.
	mayBeLonger bool
}

// fieldLine is a line of a stored type's text, such as ".Place[2] float64 at 0".
type fieldLine struct {
	// path loses its start as the parser descends.
	path   string
	scalar scalar
	offset int64
}

var (
	linePattern = regexp.MustCompile(`^((?:\[\d+\]|\.[^.\[\] ]+)+) (\w+) at (\d{1,10})$`)
	errLayout   = errors.New("the file's description of its type is not valid")
)

// parseLayout reads the text that describes a struct or an array of so many bytes.
func parseLayout(text string, bytes int64) (layout, error) {
	var lines []fieldLine
	for _, description := range strings.Split(text, "\n")[1:] {
		match := linePattern.FindStringSubmatch(description)
		if match == nil || scalars[match[2]].bytes == 0 {
			return layout{}, errLayout
		}
		offset, _ := strconv.ParseInt(match[3], 10, 64)
		lines = append(lines, fieldLine{match[1], scalars[match[2]], offset})
	}
	if len(lines) == 0 || lines[0].offset != 0 || bytes > math.MaxInt32 {
		return layout{}, errLayout
	}
	whole, err := parseValue(lines, bytes, 0)
	if err != nil {
		return layout{}, err
	}
	if whole.numpy == "" { // Here, the file does give the struct's size.
		whole.bytes = bytes / elementCount(whole.extents)
	}
	if whole.bytes*elementCount(whole.extents) != bytes {
		return layout{}, errLayout
	}
	return whole, nil
}

// parseValue reads the lines of one value, which has at most room bytes.
func parseValue(lines []fieldLine, room int64, depth int) (layout, error) {
	extents, _ := cutExtents(lines[0].path)
	for i := range lines {
		var own []int
		own, lines[i].path = cutExtents(lines[i].path)
		if !slices.Equal(own, extents) {
			return layout{}, errLayout
		}
	}
	if elementCount(extents) == 0 {
		return layout{}, errLayout
	}
	first := lines[0]
	value := layout{offset: first.offset, extents: extents}
	room /= elementCount(extents)
	if len(lines) == 1 && first.path == "" {
		value.bytes, value.align, value.numpy = first.scalar.bytes, first.scalar.align, first.scalar.numpy
	} else if err := value.parseFields(lines, room, depth+1); err != nil {
		return layout{}, err
	}
	if value.bytes > room {
		return layout{}, errLayout
	}
	return value, nil
}

// parseFields reads the lines of a struct's fields. It also works out the struct's size by Go's rules, since the file has only the outermost one's.
func (s *layout) parseFields(lines []fieldLine, room int64, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("its structs are nested more than %d deep", maxDepth)
	}
	end, names := s.offset, map[string]bool{}
	for len(lines) > 0 {
		first := lines[0]
		name, rest := cutName(first.path)
		extents, _ := cutExtents(rest)
		if name == "_" || elementCount(extents) == 0 { // It holds no data, and becomes padding.
			if !strings.Contains(rest, "[0]") {
				end = max(end, first.offset+first.scalar.bytes*elementCount(extents))
			}
			s.align, s.mayBeLonger, lines = max(s.align, first.scalar.align), true, lines[1:]
			continue
		}
		if !token.IsIdentifier(name) || names[name] || first.offset < end {
			return errLayout
		}
		var own []fieldLine
		own, lines = cutField(lines, name)
		limit := s.offset + room
		if len(lines) > 0 {
			limit = min(limit, lines[0].offset)
		}
		field, err := parseValue(own, limit-first.offset, depth)
		if err != nil {
			return err
		}
		if elementCount(extents) > 1 && field.mayBeLonger && field.bytes+field.align <= (limit-first.offset)/elementCount(extents) {
			return fmt.Errorf("the file does not tell whether the structs in the array %s have %d bytes each, or more", name, field.bytes)
		}
		field.name, names[name] = name, true
		end = field.offset + field.bytes*elementCount(extents)
		s.align, s.mayBeLonger = max(s.align, field.align), field.mayBeLonger
		if field.bytes > 0 {
			s.fields = append(s.fields, field)
		}
	}
	used := end - s.offset
	s.bytes = (used + s.align - 1) / s.align * s.align
	s.mayBeLonger = s.mayBeLonger || s.bytes == used
	return nil
}

// cutField splits the lines of the first field from the others, and removes the field's name from their paths.
func cutField(lines []fieldLine, field string) (own, others []fieldLine) {
	for i := range lines {
		name, rest := cutName(lines[i].path)
		if name != field {
			return lines[:i], lines[i:]
		}
		lines[i].path = rest
	}
	return lines, nil
}

// cutName turns ".Place[2].X" into "Place" and "[2].X".
func cutName(path string) (name, rest string) {
	path = strings.TrimPrefix(path, ".")
	end := strings.IndexAny(path, ".[")
	if end < 0 {
		return path, ""
	}
	return path[:end], path[end:]
}

// cutExtents turns "[2][3].X" into 2, 3 and ".X".
func cutExtents(path string) (extents []int, rest string) {
	for strings.HasPrefix(path, "[") {
		var digits string
		digits, path, _ = strings.Cut(path[1:], "]")
		extent, _ := strconv.ParseInt(digits, 10, 32) // One that is too large becomes the largest, which fits no element.
		extents = append(extents, int(extent))
	}
	return extents, path
}

// elementCount multiplies the extents of a Go array. It stops growing where no element could hold that many.
func elementCount(extents []int) int64 {
	product := int64(1)
	for _, extent := range extents {
		product = min(product*int64(extent), math.MaxInt32+1)
	}
	return product
}
