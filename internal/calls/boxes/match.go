package boxes

import (
	"cmp"
	"slices"
)

// No rank knows all ranks' boxes. Instead the array is divided into tiles, and each rank tells the owners of the
// tiles that its boxes touch. An owner pairs the haves with the wants in its tile, and tells both ranks of each pair.

// Overlap is the cells that one rank has in its box number Have, and that a rank wants in its box number Want.
type Overlap struct {
	From, Have int
	To, Want   int
	Box
}

// Nobody stands in an Overlap for the side that is not known.
const Nobody = -1

// BadCell is a cell that makes a division unfit. Two of the Ranks have it, or else one wants it and nobody has it.
type BadCell struct {
	Cell  []int
	Ranks []int
}

// IsGap tells whether nobody has the cell.
func (f *BadCell) IsGap() bool { return len(f.Ranks) == 1 }

// Team is the ranks that plan together.
type Team interface {
	// Place returns this rank, and the number of ranks.
	Place() (rank, size int)
	// Sum adds up the numbers of all ranks, in place.
	Sum(numbers []int) error
	// Deliver takes each packet to the rank that it names first, and returns this rank's. All have the given length.
	Deliver(packets []int, length int) ([]int, error)
}

// Match returns the overlaps of which this rank is a side, in an order that is the same on both sides. The haves may
// not overlap, and must cover the wants. Only some rank learns of a bad cell, and its overlaps are then of no use. It is collective.
func Match(team Team, shape []int, haves, wants []Box) (overlaps []Overlap, badCell *BadCell, err error) {
	rank, size := team.Place()
	tiles, err := chooseTiles(team, shape, haves)
	if err != nil {
		return nil, nil, err
	}
	// The owners are spread over the ranks, and so over the hosts.
	spacing := size / tiles.count()

	var packets []int
	tell := func(o Overlap) {
		tiles.touchedBy(o.Box, func(tile int) { packets = o.appendTo(packets, tile*spacing) })
	}
	for i, b := range haves {
		tell(Overlap{rank, i, Nobody, Nobody, b})
	}
	for i, b := range wants {
		tell(Overlap{Nobody, Nobody, rank, i, b})
	}
	received, err := deliver(team, packets, len(shape))
	if err != nil {
		return nil, nil, err
	}

	packets = packets[:0]
	if len(received) > 0 {
		badCell = pair(tiles.cells(rank/spacing), received, func(o Overlap) {
			packets = o.appendTo(packets, o.From)
			if o.To != o.From {
				packets = o.appendTo(packets, o.To)
			}
		})
	}
	overlaps, err = deliver(team, packets, len(shape))
	return overlaps, badCell, err
}

// chooseTiles makes the tiles as large as an average have, so that a box of a regular layout touches only a few. It is collective.
func chooseTiles(team Team, shape []int, haves []Box) (tiling, error) {
	// An extent is summed as its share of the axis, so that the sum cannot overflow.
	const wholeAxis = 1 << 30
	sums := make([]int, len(shape)+1)
	for _, b := range haves {
		if b.Cells() == 0 {
			continue
		}
		for axis, count := range b.Count {
			sums[axis] += max(int(float64(count)/float64(shape[axis])*wholeAxis), 1)
		}
		sums[len(shape)]++
	}
	if err := team.Sum(sums); err != nil {
		return nil, err
	}
	_, left := team.Place()
	chosen := make(tiling, len(shape))
	for axis, length := range shape {
		fitting := (sums[len(shape)]*wholeAxis + sums[axis]/2) / max(sums[axis], 1)
		count := max(min(fitting, length, left), 1)
		chosen[axis], left = evenAxis{length, count}, left/count
	}
	return chosen, nil
}

// packetHead is the numbers of a packet that come before its box.
const packetHead = 5

func (o Overlap) appendTo(packets []int, receiver int) []int {
	return append(append(append(packets, receiver, o.From, o.Have, o.To, o.Want), o.Start...), o.Count...)
}

func deliver(team Team, packets []int, axes int) ([]Overlap, error) {
	length := packetHead + 2*axes
	packets, err := team.Deliver(packets, length)
	overlaps := make([]Overlap, 0, len(packets)/length)
	for l := range slices.Chunk(packets, length) {
		overlaps = append(overlaps, Overlap{l[1], l[2], l[3], l[4], Box{l[packetHead:][:axes], l[packetHead+axes:]}})
	}
	slices.SortFunc(overlaps, func(a, b Overlap) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Want, b.Want), cmp.Compare(a.Have, b.Have))
	})
	return overlaps, err
}
