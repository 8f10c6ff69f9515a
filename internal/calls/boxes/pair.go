package boxes

import (
	"cmp"
	"slices"
)

// pair finds the overlaps of the haves and wants that touch a tile. An overlap may touch
// several tiles, so it is reported only by the one that holds its first cell.
func pair(tile Box, boxes []Overlap, report func(Overlap)) *BadCell {
	// A sweep along one axis compares only the boxes that are side by side there.
	axis := narrowestAxis(tile, boxes)
	slices.SortStableFunc(boxes, func(a, b Overlap) int { return cmp.Compare(a.Start[axis], b.Start[axis]) })
	covered := make([]int, len(boxes))
	meet := func(have, want int) {
		h, w := &boxes[have], &boxes[want]
		if !h.Meets(w.Box) {
			return
		}
		shared := h.Intersect(w.Box)
		inside := shared.Intersect(tile)
		covered[want] += inside.Cells()
		if inside.Cells() > 0 && slices.Equal(inside.Start, shared.Start) {
			report(Overlap{h.From, h.Have, w.To, w.Want, shared})
		}
	}
	var haves, wants []int
	for i, next := range boxes {
		isBehind := func(earlier int) bool { return boxes[earlier].end(axis) <= next.Start[axis] }
		haves = slices.DeleteFunc(haves, isBehind)
		if next.From == Nobody {
			for _, have := range haves {
				meet(have, i)
			}
			wants = append(wants, i)
			continue
		}
		for _, have := range haves {
			other := boxes[have]
			if other.Meets(next.Box) {
				return &BadCell{other.Intersect(next.Box).Start, []int{min(other.From, next.From), max(other.From, next.From)}}
			}
		}
		haves, wants = append(haves, i), slices.DeleteFunc(wants, isBehind)
		for _, want := range wants {
			meet(i, want)
		}
	}
	for i, want := range boxes {
		inside := want.Intersect(tile)
		if want.From == Nobody && covered[i] < inside.Cells() {
			return &BadCell{missingCell(inside, boxes), []int{want.To}}
		}
	}
	return nil
}

// narrowestAxis returns the axis of which the haves take the smallest share.
func narrowestAxis(tile Box, boxes []Overlap) int {
	shares := make([]float64, len(tile.Count))
	for _, o := range boxes {
		for axis, length := range tile.Count {
			if o.From != Nobody {
				shares[axis] += float64(min(o.Count[axis], length)) / float64(length)
			}
		}
	}
	return slices.Index(shares, slices.Min(shares))
}

// missingCell narrows a box that the haves do not cover down to one cell that nobody has.
func missingCell(b Box, boxes []Overlap) []int {
	for axis := range b.Count {
		for b.Count[axis] > 1 {
			half := b.Clone()
			half.Count[axis] /= 2
			missing := half.Cells()
			for _, o := range boxes {
				if o.From != Nobody && o.Meets(half) {
					missing -= o.Intersect(half).Cells()
				}
			}
			if missing == 0 {
				half.Start[axis], half.Count[axis] = half.end(axis), b.Count[axis]-half.Count[axis]
			}
			b = half
		}
	}
	return b.Start
}
