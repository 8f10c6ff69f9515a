package boxes

import (
	"slices"

	"github.com/mpiguard/mpiguard/internal/storage/block"
)

// Trade is one rank's part in moving an array between the ranks' blocks and a [File].
type Trade struct {
	File
	rank int
	// block lies in a slice that holds these cells.
	block, holds Box
	// servers are the ranks that read or write a part of this rank's block. Served is what this rank does for others.
	servers []int
	served  []Overlap
}

// NewTrade finds the rank's partners, and checks that the ranks' blocks cover the array once. It is collective.
func NewTrade(team Team, f File, own, holds Box) (*Trade, *BadCell, error) {
	rank, _ := team.Place()
	from, to := f.Share(rank)
	overlaps, badCell, err := Match(team, f.Shape, []Box{own}, Between(f.Shape, from, to))
	t := &Trade{File: f, rank: rank, block: own, holds: holds}
	for _, o := range overlaps {
		if o.From == rank {
			t.servers = append(t.servers, o.To)
		}
		if o.To == rank {
			t.served = append(t.served, o)
		}
	}
	t.servers = slices.Compact(t.servers)
	return t, badCell, err
}

// batchPieces bounds the memory of a rank whose block is in the pieces of many ranks at once.
const batchPieces = 4

// round returns the moves from the blocks to the pieces: those into this rank's piece, and those out of its block, in batches.
func (t *Trade) round(round int) (intoPiece Moves, outOfBlock []Moves) {
	intoPiece = NewMoves()
	from, to := t.PieceOf(t.rank, round)
	for _, b := range Between(t.Shape, from, to) {
		for _, o := range t.served {
			if b.Meets(o.Box) {
				intoPiece.Receive(o.From, Part{Holds: Whole(t.Shape), Cells: b.Intersect(o.Box), Skip: from})
			}
		}
	}

	own, room := block.Block{Element: 1, Shape: t.Shape, Start: t.block.Start, Count: t.block.Count}, 0
	for _, server := range t.servers {
		from, to := t.PieceOf(server, round)
		bytes := int(own.Before(int64(to)) - own.Before(int64(from)))
		if bytes == 0 {
			continue
		}
		moves := intoPiece
		if server != t.rank {
			if bytes > room {
				outOfBlock, room = append(outOfBlock, NewMoves()), batchPieces*t.Piece
			}
			moves, room = outOfBlock[len(outOfBlock)-1], room-bytes
		}
		for _, b := range Between(t.Shape, from, to) {
			if b.Meets(t.block) {
				moves.Send(server, Part{Holds: t.holds, Cells: b.Intersect(t.block)})
			}
		}
	}
	return intoPiece, outOfBlock
}

// Run calls transfer on each piece of this rank's share, in order: once it is filled if saving, and
// else to fill it. Memory is the block's slice. A failure of transfer must wait until all pieces have been traded.
func (t *Trade) Run(team CommTeam, memory []byte, saving bool, transfer func(piece []byte)) error {
	var piece, pieceRoom, blockRoom []byte
	// Synchronous sends keep a rank from running rounds ahead, and filling a slower one's memory.
	start := func(m Moves, room *[]byte) *Transfer {
		from, to := memory, piece
		if !saving {
			from, to, m = to, from, Moves{m.Receives, m.Sends}
		}
		started := NewTransfer(team, m, 1, Options{Direct: true, Synchronous: true, Room: *room})
		*room = started.Room
		started.Start([][]byte{from}, [][]byte{to})
		return started
	}
	for round := range t.Rounds() {
		from, to := t.PieceOf(t.rank, round)
		piece = slices.Grow(piece[:0], to-from)[:to-from]
		if !saving {
			transfer(piece)
		}
		// The piece's messages are posted first, so a batch never waits for another batch of its round.
		intoPiece, outOfBlock := t.round(round)
		pieceSide := start(intoPiece, &pieceRoom)
		for _, batch := range outOfBlock {
			if err := start(batch, &blockRoom).Wait(); err != nil {
				pieceSide.Abandon()
				return err
			}
		}
		if err := pieceSide.Wait(); err != nil {
			return err
		}
		if saving {
			transfer(piece)
		}
	}
	return nil
}
