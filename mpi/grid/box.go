package grid

import "unsafe"

// box is cells of an array that has maxAxes axes, of which the first may have one cell each.
type box struct {
	first          int // the index of its first cell
	count, strides [maxAxes]int
}

func (b box) cells() int { return b.count[0] * b.count[1] * b.count[2] * b.count[3] }

// packed returns a box of the same size that fills an array.
func (b box) packed() box {
	p := box{count: b.count}
	for axis, stride := maxAxes-1, 1; axis >= 0; axis, stride = axis-1, stride*b.count[axis] {
		p.strides[axis] = stride
	}
	return p
}

// inLongLines returns the same cells, in another order of the axes if the rows are short.
func (b box) inLongLines() box {
	const last = maxAxes - 1
	for axis := last - 1; axis >= 0 && b.count[last] < shortRow; axis-- {
		if b.count[axis] > b.count[last] {
			b.count[axis], b.count[last] = b.count[last], b.count[axis]
			b.strides[axis], b.strides[last] = b.strides[last], b.strides[axis]
		}
	}
	return b
}

// shortRow is the length below which a call of copy costs more than the cells.
const shortRow = 4

// copyBox copies between two boxes of one size.
func copyBox[T any](dst []T, to *box, src []T, from *box) {
	rows, length := to.count[2], to.count[3]
	for i := range to.count[0] {
		for j := range to.count[1] {
			d, s := dst[to.first+i*to.strides[0]+j*to.strides[1]:], src[from.first+i*from.strides[0]+j*from.strides[1]:]
			if length >= shortRow {
				copyRows(d, to.strides[2], s, from.strides[2], rows, length)
				continue
			}
			for column := range length {
				copyColumn(d[column:], to.strides[2], s[column:], from.strides[2], rows)
			}
		}
	}
}

func copyRows[T any](dst []T, dstStride int, src []T, srcStride, rows, length int) {
	for row := range rows {
		copy(dst[row*dstStride:][:length], src[row*srcStride:])
	}
}

// copyColumn checks the bounds once, since checking each cell would cost as much as copying it.
func copyColumn[T any](dst []T, dstStride int, src []T, srcStride, rows int) {
	_, _ = dst[(rows-1)*dstStride], src[(rows-1)*srcStride]
	to, from, size := unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0]), int(unsafe.Sizeof(dst[0]))
	dstStride, srcStride = dstStride*size, srcStride*size
	for d, s := 0, 0; rows > 0; d, s, rows = d+dstStride, s+srcStride, rows-1 {
		*(*T)(unsafe.Add(to, d)) = *(*T)(unsafe.Add(from, s))
	}
}
