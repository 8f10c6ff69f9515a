package grid

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/calls/boxes"
)

// nanWriter puts NaN into the floats of some cells of a field, and leaves their other fields alone.
type nanWriter struct {
	// cell has NaN in every float, and floats are the bytes that hold them. Neighbours are merged.
	cell   []byte
	floats []byteRange
	copies []boxes.Copy
}

type byteRange struct{ start, end int }

// newNaNWriter is for the given ghosts of a slice that holds these cells.
func newNaNWriter[T any](holds boxes.Box, ghosts []boxes.Box) nanWriter {
	w := nanWriter{cell: bytesOf(make([]T, 1))}
	w.findFloats(reflect.TypeFor[T](), 0)
	for _, cells := range ghosts {
		for _, r := range w.floats {
			w.copies = append(w.copies, boxes.Fill(boxes.Part{Holds: holds, Cells: cells}, len(w.cell), r.start, r.end))
		}
	}
	return w
}

// findFloats goes by offsets, since reflect cannot set an unexported field.
func (w *nanWriter) findFloats(goType reflect.Type, offset int) {
	switch goType.Kind() {
	case reflect.Float32:
		addFloats(w, offset, float32(math.NaN()))
	case reflect.Float64:
		addFloats(w, offset, math.NaN())
	case reflect.Complex64:
		addFloats(w, offset, complex64(complex(math.NaN(), math.NaN())))
	case reflect.Complex128:
		addFloats(w, offset, complex(math.NaN(), math.NaN()))
	case reflect.Array:
		for i := range goType.Len() {
			w.findFloats(goType.Elem(), offset+i*int(goType.Elem().Size()))
		}
	case reflect.Struct:
		for field := range goType.Fields() {
			w.findFloats(field.Type, offset+int(field.Offset))
		}
	default:
	}
}

func addFloats[F float32 | float64 | complex64 | complex128](w *nanWriter, offset int, nan F) {
	*(*F)(unsafe.Pointer(&w.cell[offset])) = nan
	end, last := offset+int(unsafe.Sizeof(nan)), len(w.floats)-1
	if last >= 0 && w.floats[last].end == offset {
		w.floats[last].end = end
		return
	}
	w.floats = append(w.floats, byteRange{offset, end})
}

func (w *nanWriter) write(data []byte) {
	for i := range w.copies {
		w.copies[i].Run(data, w.cell)
	}
}
