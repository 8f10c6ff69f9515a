package checkpoint

import (
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/storage/block"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// tradePiece is the bytes of a Block that a rank reads or writes at once.
const tradePiece = 2 << 20

func (p *part) measureBlock() error {
	n := len(p.Block.Shape)
	if n == 0 || n > checkpointfile.MaxDimensions {
		return core.Refuse(errhandler.ErrDims, "a block has 1 to %d dimensions, not %d", checkpointfile.MaxDimensions, n)
	}
	if err := p.Block.Check(math.MaxInt); err != nil {
		return err
	}
	needed := int64(p.box().Grown(p.Ghosts).Cells())
	if p.length != needed {
		return core.Refuse(errhandler.ErrCount, "a block of %v needs %d elements, and the slice has %d", p.Block.Count, needed, p.length)
	}
	p.length = block.Cells(p.Block.Count)
	return nil
}

func (p *part) box() boxes.Box { return boxes.Box{Start: p.Block.Start, Count: p.Block.Count} }

// inBytes counts the last axis in bytes, so that a piece can end within an element.
func (p *part) inBytes(b boxes.Box) boxes.Box {
	b, last := b.Clone(), len(b.Count)-1
	b.Start[last] *= int(p.Block.Element)
	b.Count[last] *= int(p.Block.Element)
	return b
}

func (s *session) team() boxes.CommTeam {
	team := boxes.CommTeam{Handle: s.InternalComm(), Rank: s.Rank, Size: s.Size}
	if s.backgroundComm != nil {
		team.Await = s.backgroundComm.await
	}
	return team
}

// planTrade works out which ranks a Block's cells go to or come from. It also checks that the ranks' blocks cover the array once.
func (s *session) planTrade(p *part) error {
	if err := s.EnsureInternalComm(); err != nil {
		return err
	}
	pieces := boxes.NewFile(p.inBytes(boxes.Whole(p.Block.Shape)).Count, s.Size, tradePiece)
	trade, badCell, err := boxes.NewTrade(s.team(), pieces, p.inBytes(p.box()), p.inBytes(p.box().Grown(p.Ghosts)))
	if err != nil || badCell == nil {
		p.trade = trade
		return s.RevokeInternalCommAfter(err)
	}
	cell := slices.Clone(badCell.Cell)
	cell[len(cell)-1] /= int(p.Block.Element)
	if badCell.IsGap() {
		return core.Refuse(errhandler.ErrDims, "%q: the blocks leave a gap: no rank has the element %v of %v", p.Name, cell, p.Block.Shape)
	}
	return core.Refuse(errhandler.ErrDims, "%q: the block of rank %d overlaps that of rank %d, as both have the element %v",
		p.Name, s.Members[badCell.Ranks[0]], s.Members[badCell.Ranks[1]], cell)
}

// blockShare returns the bytes of a Block that this rank reads or writes.
func (s *session) blockShare(p *part) (start, end int64) {
	from, to := p.trade.Share(s.Rank)
	return int64(from), int64(to)
}

// tradeBlock calls transfer on each piece of this rank's share, as [boxes.Trade.Run] does.
func (s *session) tradeBlock(p *part, saving bool, transfer func(piece []byte)) error {
	return s.RevokeInternalCommAfter(p.trade.Run(s.team(), p.memory, saving, transfer))
}
