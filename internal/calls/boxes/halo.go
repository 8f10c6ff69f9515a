package boxes

import "slices"

// Halo is the ghost cells around the blocks of a division. A ghost has the coordinates that continue
// its block's, so along a periodic axis they may lie outside the array, by any number of its lengths.
type Halo struct {
	Division
	Periodic []bool
	Width    int
	// Corners adds the ghosts that lie outside the block along more than one axis.
	Corners bool
}

// Moves fills a rank's ghosts, in one slice that holds them and its block. It needs no message,
// since every rank can work out what its neighbours want.
func (h Halo) Moves(rank int) Moves {
	m, block := NewMoves(), h.Block(rank)
	holds := block.Grown(h.Width)
	h.sources(block, func(source Box, shift []int) {
		h.owners(source, func(owner int, shared Box) {
			for axis := range shift {
				shared.Start[axis] += shift[axis]
			}
			m.Receive(owner, Part{Holds: holds, Cells: shared})
		})
	})
	for _, neighbour := range h.neighbours(block) {
		h.sources(h.Block(neighbour), func(source Box, _ []int) {
			if source.Meets(block) {
				m.Send(neighbour, Part{Holds: holds, Cells: source.Intersect(block)})
			}
		})
	}
	return m
}

// Unfilled lists a rank's ghosts that stand for a cell of the array, and are left out for want of Corners.
func (h Halo) Unfilled(rank int) (unfilled []Box) {
	h.sides(h.Block(rank), func(ghosts Box, isFilled bool) {
		if !isFilled {
			unfilled = append(unfilled, ghosts)
		}
	})
	return unfilled
}

// sides visits the ghosts in each direction from a block, except those beyond an edge that is not periodic.
func (h Halo) sides(block Box, visit func(ghosts Box, isFilled bool)) {
	type side struct{ from, to, crossings int }
	choices := make([][]side, len(h.Division))
	for axis := range choices {
		start, end := block.Start[axis], block.end(axis)
		low, high := start-h.Width, end+h.Width
		if !h.Periodic[axis] {
			low, high = max(low, 0), min(high, h.Length(axis))
		}
		all := []side{{low, start, 1}, {start, end, 0}, {end, high, 1}}
		choices[axis] = slices.DeleteFunc(all, func(s side) bool { return s.from == s.to })
	}
	combinations(choices, func(choice []side) {
		ghosts, crossings := block.Clone(), 0
		for axis, s := range choice {
			ghosts.Start[axis], ghosts.Count[axis] = s.from, s.to-s.from
			crossings += s.crossings
		}
		if crossings > 0 {
			visit(ghosts, crossings == 1 || h.Corners)
		}
	})
}

// sources visits the boxes of the array that fill a block's ghosts, and how far from those the ghosts lie.
// Visit must not keep its arguments.
func (h Halo) sources(block Box, visit func(source Box, shift []int)) {
	type lap struct{ from, to, shift int }
	source, shift := block.Clone(), make([]int, len(h.Division))
	h.sides(block, func(ghosts Box, isFilled bool) {
		if !isFilled {
			return
		}
		laps := make([][]lap, len(shift))
		for axis := range laps {
			length := h.Length(axis)
			for at := ghosts.Start[axis]; at < ghosts.end(axis); {
				from := (at%length + length) % length
				to := min(from+ghosts.end(axis)-at, length)
				laps[axis], at = append(laps[axis], lap{from, to, at - from}), at+to-from
			}
		}
		combinations(laps, func(choice []lap) {
			for axis, l := range choice {
				source.Start[axis], source.Count[axis], shift[axis] = l.from, l.to-l.from, l.shift
			}
			visit(source, shift)
		})
	})
}

// neighbours lists the ranks that are near enough to want a cell of the block.
func (h Halo) neighbours(block Box) (ranks []int) {
	reach, positions := block.Grown(h.Width), make([][]int, len(h.Division))
	for axis := range positions {
		shifts := []int{0}
		if h.Periodic[axis] {
			shifts = []int{-h.Length(axis), 0, h.Length(axis)} // A further lap reaches no further rank.
		}
		for _, shift := range shifts {
			positions[axis] = append(positions[axis], h.reached(axis, reach.Start[axis]+shift, reach.end(axis)+shift)...)
		}
		slices.Sort(positions[axis])
		positions[axis] = slices.Compact(positions[axis])
	}
	combinations(positions, func(position []int) { ranks = append(ranks, h.RankAt(position)) })
	return ranks
}
