package grid

import (
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/core"
)

const maxAxes = 4

func refuseDims(format string, args ...any) error {
	return core.Refuse(errhandler.ErrDims, format, args...)
}

// divide cuts an array into so many blocks.
func (c Config) divide(shape []int, periodic []bool, size int) (boxes.Division, error) {
	switch {
	case len(shape) < 1 || len(shape) > maxAxes || len(periodic) != len(shape):
		return nil, refuseDims("shape and periodic have %d and %d axes, and both need the same 1 to %d", len(shape), len(periodic), maxAxes)
	case slices.Min(shape) < 1 || slices.Max(shape) > math.MaxInt32:
		return nil, refuseDims("the shape is %v, and an axis has 1 to %d cells", shape, math.MaxInt32)
	}
	fixed, err := c.fixedRanks(shape)
	if err != nil {
		return nil, err
	}
	ranks := leastHalo(shape, periodic, fixed, size)
	switch {
	case ranks != nil:
	case slices.Max(fixed) == 0:
		return nil, refuseDims("%v cells cannot be cut into %d blocks that each have a cell; use fewer ranks, a number with smaller factors, or Config.Cuts, which allows empty blocks", shape, size)
	case slices.Min(fixed) == 0:
		return nil, refuseDims("the Config has %v ranks along the axes, and no numbers in place of the zeros divide %v cells among the communicator's %d ranks", fixed, shape, size)
	default:
		return nil, refuseDims("the Config has %v ranks along the axes, whose product is not the communicator's %d ranks", fixed, size)
	}
	division := make(boxes.Division, len(shape))
	for axis := range division {
		if len(c.Cuts) > 0 && len(c.Cuts[axis]) > 0 {
			division[axis] = slices.Clone(c.Cuts[axis])
		} else {
			division[axis] = boxes.EvenCuts(shape[axis], ranks[axis])
		}
	}
	return division, nil
}

// fixedRanks returns the ranks along each axis, or 0 where they are left open.
func (c Config) fixedRanks(shape []int) ([]int, error) {
	switch {
	case len(c.Ranks) > 0 && len(c.Ranks) != len(shape):
		return nil, refuseDims("Ranks is %v, and the shape %v has %d axes", c.Ranks, shape, len(shape))
	case len(c.Cuts) > 0 && len(c.Cuts) != len(shape):
		return nil, refuseDims("Cuts has %d lists, and the shape %v has %d axes", len(c.Cuts), shape, len(shape))
	}
	fixed, allCuts := make([]int, len(shape)), make([][]int, len(shape))
	copy(fixed, c.Ranks)
	copy(allCuts, c.Cuts)
	for axis, cuts := range allCuts {
		blocks := len(cuts) - 1
		switch {
		case fixed[axis] < 0:
			return nil, refuseDims("Ranks is %v, and none may be below 0", c.Ranks)
		case len(cuts) == 0 && fixed[axis] > shape[axis]:
			return nil, refuseDims("Ranks has %d along axis %d, which has %d cells; for empty blocks, give Cuts", fixed[axis], axis, shape[axis])
		case len(cuts) == 0:
		case cuts[0] != 0 || cuts[blocks] != shape[axis] || !slices.IsSorted(cuts):
			return nil, refuseDims("the cuts along axis %d are %v, and must go from 0 to %d without falling", axis, cuts, shape[axis])
		case fixed[axis] != 0 && fixed[axis] != blocks:
			return nil, refuseDims("Ranks has %d along axis %d, and its cuts give %d blocks", fixed[axis], axis, blocks)
		default:
			fixed[axis] = blocks
		}
	}
	return fixed, nil
}

// leastHalo chooses the ranks along the axes that are not fixed, so that the faces between blocks are smallest. Of equal
// choices it prefers to cut the first axes, whose faces lie in long rows. It returns nil if none leaves every block a cell along those axes.
func leastHalo(shape []int, periodic []bool, fixed []int, size int) (best []int) {
	trial, factors, least := make([]int, len(shape)), divisors(size), math.Inf(1)
	var try func(axis, left int)
	try = func(axis, left int) {
		if axis == len(shape) {
			if left == 1 && haloCells(shape, periodic, trial) < least {
				best, least = slices.Clone(trial), haloCells(shape, periodic, trial)
			}
			return
		}
		for _, ranks := range slices.Backward(factors) {
			if left%ranks == 0 && (ranks == fixed[axis] || fixed[axis] == 0 && ranks <= shape[axis]) {
				trial[axis] = ranks
				try(axis+1, left/ranks)
			}
		}
	}
	try(0, size)
	return best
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

// haloCells returns the cells of all faces between two ranks.
func haloCells(shape []int, periodic []bool, ranks []int) (cells float64) {
	for axis, blocks := range ranks {
		faces := float64(blocks - 1)
		if periodic[axis] && blocks > 1 {
			faces++
		}
		for other, extent := range shape {
			if other != axis {
				faces *= float64(extent)
			}
		}
		cells += faces
	}
	return cells
}
