package export

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

const (
	npyMagic = "\x93NUMPY"
	// npyAlignment is where NumPy wants the data to start, so that it can map the file.
	npyAlignment = 64
	// npyDimensions is the most that NumPy 1 takes.
	npyDimensions = 32
)

// npy is the format that numpy.lib.format describes. An element that is a Go array adds its extents to the shape.
func npy(item checkpointfile.Item) (before, after []byte, err error) {
	element := layout{numpy: scalars[item.Element.String()].numpy}
	if item.Element.Code == checkpointfile.RecordCode {
		element, err = parseLayout(item.Element.Text, item.Element.Bytes)
		if err != nil {
			return nil, nil, err
		}
	}
	shape := Shape(item)
	dimensions := len(shape) + element.dimensions()
	if dimensions > npyDimensions {
		return nil, nil, fmt.Errorf("it has %d dimensions, and NumPy takes %d", dimensions, npyDimensions)
	}
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s}", element.descr(), tuple(slices.Concat(shape, element.extents)))
	return npyHeader(text), nil, nil
}

// npyHeader frames the text as NumPy wants it. It uses version 2 only if the text's length does not fit version 1.
func npyHeader(text string) []byte {
	version, lengthBytes := byte(1), 2
	if len(text)+npyAlignment > math.MaxUint16 {
		version, lengthBytes = 2, 4
	}
	header := append([]byte(npyMagic), version, 0)
	spaces := -(len(header) + lengthBytes + len(text) + 1) & (npyAlignment - 1)
	text += strings.Repeat(" ", spaces) + "\n"
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(text)))
	return slices.Concat(header, length[:lengthBytes], []byte(text))
}

// dimensions counts the layout's own extents, and those of the field that has the most.
func (l layout) dimensions() int {
	most := 0
	for _, field := range l.fields {
		most = max(most, field.dimensions())
	}
	return len(l.extents) + most
}

// descr is the Python literal for the type, without its own extents. NumPy takes an entry without a name as padding.
func (l layout) descr() string {
	if l.numpy != "" {
		return "'" + l.numpy + "'"
	}
	var entries []string
	end := l.offset
	padTo := func(offset int64) {
		if offset > end {
			entries = append(entries, fmt.Sprintf("('', '|V%d')", offset-end))
		}
	}
	for _, field := range l.fields {
		padTo(field.offset)
		entry := strconv.QuoteToASCII(field.name) + ", " + field.descr() // Python reads an identifier's escapes as Go does.
		if field.extents != nil {
			entry += ", " + tuple(field.extents)
		}
		entries = append(entries, "("+entry+")")
		end = field.offset + field.bytes*elementCount(field.extents)
	}
	padTo(l.offset + l.bytes)
	return "[" + strings.Join(entries, ", ") + "]"
}

func tuple(numbers []int) string {
	text := "("
	for _, number := range numbers {
		text += strconv.Itoa(number) + ", "
	}
	return strings.TrimSuffix(text, " ") + ")"
}
