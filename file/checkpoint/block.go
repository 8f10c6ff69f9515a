package checkpoint

import (
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/block"
	"github.com/mpiguard/mpiguard/internal/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// A block's rows may be a few bytes each, and lie far apart in the file. So each rank
// reads or writes an even share of the whole array, and the ranks trade it a piece at a time.

const (
	tradePiece = 2 << 20
	// mostTraded bounds a round for a rank whose block is in every other rank's piece.
	mostTraded = 1 << 30
)

func (p *part) measureBlock() error {
	if n := len(p.Block.Shape); n == 0 || n > checkpointfile.MaxDimensions {
		return core.Refuse(errhandler.ErrDims, "a block has 1 to %d dimensions, not %d", checkpointfile.MaxDimensions, n)
	}
	if err := p.Block.Check(math.MaxInt); err != nil {
		return err
	}
	if needed := block.Cells(p.Block.Padded(p.Ghosts).Shape); p.length != needed {
		return core.Refuse(errhandler.ErrCount, "a block of %v needs %d elements, and the slice has %d", p.Block.Count, needed, p.length)
	}
	p.length = block.Cells(p.Block.Count)
	return nil
}

// gatherBlocks also checks that the ranks' blocks cover the array once.
func (s *session) gatherBlocks(p *part) error {
	n := len(p.Block.Shape)
	all, err := native.GatherAll(s.Handle, s.Size, slices.Concat(p.Block.Start, p.Block.Count)...)
	if err != nil {
		return err
	}
	for numbers := range slices.Chunk(all, 2*n) {
		other := block.Block{Element: p.Block.Element, Shape: p.Block.Shape, Start: numbers[:n], Count: numbers[n:]}
		if rank := len(p.blocks); rank != s.Rank && other.Overlaps(p.Block) {
			return core.Refuse(errhandler.ErrDims, "%q: its block of %v from %v on overlaps rank %d's, of %v from %v on",
				p.Name, p.Block.Count, p.Block.Start, s.Members[rank], other.Count, other.Start)
		}
		p.blocks = append(p.blocks, other)
	}
	if cells := block.Cells(p.Block.Shape); p.total < cells {
		return core.Refuse(errhandler.ErrDims, "%q: the blocks leave a gap: they have %d of the %d elements of %v", p.Name, p.total, cells, p.Block.Shape)
	}
	return nil
}

// trade moves one block between its memory and the pieces of the file.
type trade struct {
	*session
	*part
	// inMemory is the block among its ghosts.
	inMemory   block.Block
	pieceBytes int64
	round      int64
	// piece is this rank's in this round. Mine is the bytes of its own block that are
	// in other ranks' pieces, and theirs the bytes of other blocks that are in its piece.
	piece        []byte
	mine, theirs parcels
	lists        []int32
}

// parcels is a run of bytes for each rank.
type parcels struct {
	data   []byte
	counts []int
}

func (p *parcels) fit() {
	total := 0
	for _, count := range p.counts {
		total += count
	}
	p.data = slices.Grow(p.data[:0], total)[:total]
}

// tradeBlock calls transfer on each piece of this rank's share, in order: once it is
// filled if saving, and else to fill it. A failure of transfer must wait until all have been traded.
func (s *session) tradeBlock(p *part, saving bool, transfer func(piece []byte)) error {
	longest := (p.Block.ArrayBytes() + int64(s.Size) - 1) / int64(s.Size)
	t := trade{session: s, part: p, inMemory: p.Block.Padded(p.Ghosts), pieceBytes: min(tradePiece, mostTraded/int64(s.Size), longest), lists: s.Lists()}
	t.mine.counts, t.theirs.counts, t.piece = make([]int, s.Size), make([]int, s.Size), make([]byte, t.pieceBytes)
	from, to := &t.theirs, &t.mine
	pack, unpack := t.copyTheirs, t.copyMine
	if saving {
		from, to, pack, unpack = to, from, unpack, pack
	}
	for ; t.round*t.pieceBytes < longest; t.round++ {
		if t.plan(); !saving {
			transfer(t.piece)
		}
		pack(saving)
		if err := native.TransposeRuns(s.Handle, from.data, from.counts, to.data, to.counts, t.lists); err != nil {
			return err
		}
		if unpack(saving); saving {
			transfer(t.piece)
		}
	}
	return nil
}

// pieceOf returns the bytes of the array that a rank transfers in this round.
func (t *trade) pieceOf(rank int) (from, to int64) {
	start, end := t.evenShare(t.Block.ArrayBytes(), rank)
	from = min(start+t.round*t.pieceBytes, end)
	return from, min(from+t.pieceBytes, end)
}

// within returns the bytes of a block that are in a rank's piece.
func (t *trade) within(b block.Block, rank int) (from, to int64) {
	from, to = t.pieceOf(rank)
	return b.Before(from), b.Before(to)
}

func (t *trade) plan() {
	for rank, other := range t.blocks {
		if rank != t.Rank {
			from, to := t.within(t.Block, rank)
			t.mine.counts[rank] = int(to - from)
			from, to = t.within(other, t.Rank)
			t.theirs.counts[rank] = int(to - from)
		}
	}
	t.mine.fit()
	t.theirs.fit()
	from, to := t.pieceOf(t.Rank)
	t.piece = t.piece[:to-from]
}

// move copies towards the file if saving, and else away from it.
func move(saving bool, nearFile, nearMemory []byte) {
	if saving {
		copy(nearFile, nearMemory)
	} else {
		copy(nearMemory, nearFile)
	}
}

func (t *trade) copyMine(saving bool) {
	rest := t.mine.data
	for rank, count := range t.mine.counts {
		if count > 0 {
			for at, length := range t.Block.Runs(t.within(t.Block, rank)) {
				move(saving, rest[:length], t.memory[t.inMemory.Place(at):])
				rest = rest[length:]
			}
		}
	}
}

// copyTheirs also moves this rank's own bytes in its piece, which need no parcel.
func (t *trade) copyTheirs(saving bool) {
	rest := t.theirs.data
	first, _ := t.pieceOf(t.Rank)
	for rank, b := range t.blocks {
		if rank != t.Rank && t.theirs.counts[rank] == 0 {
			continue
		}
		for at, length := range b.Runs(t.within(b, t.Rank)) {
			run := t.piece[b.Place(at)-first:][:length]
			if rank == t.Rank {
				move(saving, run, t.memory[t.inMemory.Place(at):])
			} else {
				move(saving, run, rest)
				rest = rest[length:]
			}
		}
	}
}
