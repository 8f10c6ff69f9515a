package grid

import (
	"math"
	"reflect"
	"slices"
	"unsafe"
)

// nanWriter puts NaN into the floats of cells, and leaves their other fields alone.
type nanWriter[T any] struct {
	// cells have NaN in every float. There are several, so that a row can be copied from them.
	cells []T
	// floats are the bytes of a cell that hold them. Neighbours are merged.
	floats []byteRange
}

type byteRange struct{ start, end uintptr }

func newNaNWriter[T any]() *nanWriter[T] {
	const rowBytes = 1024
	w := &nanWriter[T]{cells: make([]T, 1)}
	w.findFloats(reflect.TypeFor[T](), 0)
	w.cells = slices.Repeat(w.cells, 1+rowBytes/int(unsafe.Sizeof(w.cells[0])+1))
	return w
}

// findFloats goes by offsets, since reflect cannot set an unexported field.
func (w *nanWriter[T]) findFloats(goType reflect.Type, offset uintptr) {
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
		for i := range uintptr(goType.Len()) {
			w.findFloats(goType.Elem(), offset+i*goType.Elem().Size())
		}
	case reflect.Struct:
		for field := range goType.Fields() {
			w.findFloats(field.Type, offset+field.Offset)
		}
	default:
	}
}

func addFloats[T any, F float32 | float64 | complex64 | complex128](w *nanWriter[T], offset uintptr, nan F) {
	*(*F)(unsafe.Add(unsafe.Pointer(&w.cells[0]), offset)) = nan
	end, last := offset+unsafe.Sizeof(nan), len(w.floats)-1
	if last >= 0 && w.floats[last].end == offset {
		w.floats[last].end = end
		return
	}
	w.floats = append(w.floats, byteRange{offset, end})
}

// write marks the cells of some boxes of data.
func (w *nanWriter[T]) write(data []T, boxes []box) {
	if len(w.floats) == 0 {
		return
	}
	onlyFloats := w.floats[0] == byteRange{0, unsafe.Sizeof(w.cells[0])}
	for n := range boxes {
		b := &boxes[n]
		for i := range b.count[0] {
			for j := range b.count[1] {
				for k := range b.count[2] {
					line := data[b.first+i*b.strides[0]+j*b.strides[1]+k*b.strides[2]:]
					switch stride, cells := b.strides[3], b.count[3]; {
					case !onlyFloats:
						w.writeFields(line, stride, cells)
					case stride == 1 && cells >= shortRow:
						for done := 0; done < cells; {
							done += copy(line[done:cells], w.cells)
						}
					default:
						copyColumn(line, stride, w.cells, 0, cells)
					}
				}
			}
		}
	}
}

func (w *nanWriter[T]) writeFields(line []T, stride, cells int) {
	from := bytesOf(&w.cells[0])
	for i := range cells {
		to := bytesOf(&line[i*stride])
		for _, r := range w.floats {
			copy(to[r.start:r.end], from[r.start:])
		}
	}
}

func bytesOf[T any](cell *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(cell)), unsafe.Sizeof(*cell))
}
