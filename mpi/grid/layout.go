package grid

import "slices"

// layout is the ranks along each axis of an array.
type layout struct {
	shape, ranks []int
	periodic     []bool
}

// divide chooses the layout with the least halo. Of equal ones it prefers to cut the
// first axes, whose faces lie in long rows. It fails if none gives every rank a cell.
func divide(shape []int, periodic []bool, size int) (best layout, found bool) {
	trial := layout{shape, make([]int, len(shape)), periodic}
	var try func(axis, left int)
	try = func(axis, left int) {
		if axis == len(shape) {
			if left == 1 && (!found || trial.halo() < best.halo()) {
				best, found = layout{shape, slices.Clone(trial.ranks), periodic}, true
			}
			return
		}
		for _, ranks := range slices.Backward(divisors(left)) {
			if trial.ranks[axis] = ranks; ranks <= shape[axis] {
				try(axis+1, left/ranks)
			}
		}
	}
	try(0, size)
	return best, found
}

func divisors(n int) (all []int) {
	for d := 1; d*d <= n; d++ {
		if n%d == 0 {
			all = append(all, d, n/d)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// halo returns the cells of all faces between two ranks.
func (l layout) halo() (cells float64) {
	for axis, ranks := range l.ranks {
		faces := float64(ranks - 1)
		if l.periodic[axis] && ranks > 1 {
			faces++
		}
		for other, extent := range l.shape {
			if other != axis {
				faces *= float64(extent)
			}
		}
		cells += faces
	}
	return cells
}

// start returns the first cell of the block at a position. The first blocks are the longer ones.
func (l layout) start(axis, position int) int {
	return position*(l.shape[axis]/l.ranks[axis]) + min(position, l.shape[axis]%l.ranks[axis])
}

// positionOf returns the position of the block that holds a cell.
func (l layout) positionOf(axis, cell int) int {
	short, longer := l.shape[axis]/l.ranks[axis], l.shape[axis]%l.ranks[axis]
	if cell < longer*(short+1) {
		return cell / (short + 1)
	}
	return (cell - longer) / short
}

// wrap brings i into 0..n-1 if the axis is periodic, and tells whether it is there.
func (l layout) wrap(axis, i, n int) (int, bool) {
	if l.periodic[axis] {
		i = (i%n + n) % n
	}
	return i, 0 <= i && i < n
}
