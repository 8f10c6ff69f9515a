package boxes

// Part is some cells in one of a rank's slices.
type Part struct {
	// Slice is the slice's index among those that a transfer reads, or among those that it writes.
	Slice int
	// Holds is all cells of that slice, and Cells are the ones that move.
	Holds, Cells Box
	// Skip is the cells at the start of Holds that the slice lacks.
	Skip int
}

// Moves is what one rank sends to each rank and receives from each, itself included.
// The nth part that a sender lists for a receiver is the nth that the receiver lists for it.
type Moves struct{ Sends, Receives map[int][]Part }

// NewMoves returns moves of nothing.
func NewMoves() Moves { return Moves{map[int][]Part{}, map[int][]Part{}} }

// Send adds a part to the message for a rank.
func (m Moves) Send(rank int, p Part) { m.Sends[rank] = append(m.Sends[rank], p) }

// Receive adds a part to the message from a rank.
func (m Moves) Receive(rank int, p Part) { m.Receives[rank] = append(m.Receives[rank], p) }

// MovesOf turns what [Match] has found into moves. Have number i lies in slice i of those that
// are read, which holds the cells from[i]. Likewise, want number i lies in a slice that holds to[i].
func MovesOf(rank int, overlaps []Overlap, from, to []Box) Moves {
	m := NewMoves()
	for _, o := range overlaps {
		if o.From == rank {
			m.Send(o.To, Part{Slice: o.Have, Holds: from[o.Have], Cells: o.Box})
		}
		if o.To == rank {
			m.Receive(o.From, Part{Slice: o.Want, Holds: to[o.Want], Cells: o.Box})
		}
	}
	return m
}
