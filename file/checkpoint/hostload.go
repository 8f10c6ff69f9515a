package checkpoint

import (
	"encoding/binary"

	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

// verifiedParts is a generation whose parts the ranks have found on their hosts, and have verified.
type verifiedParts struct {
	*session
	layout []checkpointfile.Item
	// has lists, for each item, what this rank serves of it.
	has [][]region
}

// region is some elements of an item, and the memory that has them: a box among its ghosts, or else a run from first on.
type region struct {
	memory []byte
	first  int64
	box    boxes.Box
	ghosts int
}

// withGeneration runs work if the hosts have all of the generation, and is otherwise ErrDamaged.
func (h *hosts) withGeneration(s *session, number int64, work func(*verifiedParts) error) (err error) {
	found := h.mapParts(s, number)
	defer func() {
		for _, p := range found {
			if !core.IsLoss(err) { // Otherwise the library may still be sending from it.
				go p.unmap() // That takes as long as a copy.
			}
		}
	}()
	chosen, header, err := s.chooseParts(found)
	if err != nil {
		return err
	}
	g := &verifiedParts{session: s}
	g.layout, err = checkpointfile.ParseHeader(header.Header, header.FileBytes)
	if err := s.shareError(err); err != nil {
		return err
	}
	g.has = make([][]region, len(g.layout))
	for _, p := range chosen {
		g.add(p)
	}
	return work(g)
}

func (g *verifiedParts) add(p *foundPart) {
	rest := p.data
	for i, own := range p.Pieces {
		element := g.layout[i].Element
		r := region{memory: rest[:own.Length*element.Bytes], first: own.First, box: boxes.Box{Start: own.Start, Count: own.Count}}
		rest = rest[padded(len(r.memory)):]
		if element.Code == checkpointfile.PerRankCode {
			length := binary.LittleEndian.AppendUint64(nil, uint64(own.Length))
			g.has[i] = append(g.has[i], region{memory: length, first: int64(p.Rank) * lengthBytes})
			r.first += int64(p.Generation.Ranks) * lengthBytes
		}
		g.has[i] = append(g.has[i], r)
	}
}

// boxList is a list of regions in the form that package boxes takes.
type boxList struct {
	cells, holds []boxes.Box
	memory       [][]byte
}

func boxListOf(shape []int, element int, regions ...region) (s boxList) {
	add := func(cells, holds boxes.Box, memory []byte) {
		if cells.Cells() > 0 {
			s.cells, s.holds, s.memory = append(s.cells, cells), append(s.holds, holds), append(s.memory, memory)
		}
	}
	for _, r := range regions {
		if r.box.Count != nil {
			add(r.box, r.box.Grown(r.ghosts), r.memory)
			continue
		}
		rest := r.memory
		for _, b := range boxes.Between(shape, int(r.first), int(r.first)+len(rest)/element) {
			add(b, b, rest[:b.Cells()*element])
			rest = rest[b.Cells()*element:]
		}
	}
	return s
}

// fetch fills a region of an item, which has the shape if that is not nil. It is collective.
func (g *verifiedParts) fetch(i int, shape []int, want region) error {
	entry := g.layout[i]
	switch {
	case entry.Length == 0:
		return nil
	case entry.Shape != nil && entry.Element.Code != checkpointfile.PerRankCode:
		shape = entry.Shape
	case shape == nil:
		shape = []int{int(entry.Length)}
	}
	element := int(entry.Element.Bytes)
	from, to := boxListOf(shape, element, g.has[i]...), boxListOf(shape, element, want)
	overlaps, badCell, err := boxes.Match(g.team(), shape, from.cells, to.cells)
	err = g.RevokeInternalCommAfter(err)
	if err == nil && badCell != nil {
		err = checkpointfile.Damaged("the parts of %q do not fit together", entry.Name)
	}
	if err := g.shareError(err); err != nil {
		return err
	}
	defer call.NoteProgress()
	moves := boxes.MovesOf(g.Rank, overlaps, from.holds, to.holds)
	return g.RevokeInternalCommAfter(boxes.NewTransfer(g.team(), moves, element, boxes.Options{Direct: true}).Run(from.memory, to.memory))
}

// load does for a generation on the hosts what session.load does for a file.
func (h *hosts) load(s *session, number int64) (layout []checkpointfile.Item, err error) {
	err = h.withGeneration(s, number, func(g *verifiedParts) error {
		layout = g.layout
		extents, err := s.planLoad(layout)
		if err != nil {
			return err
		}
		if err := g.fillAll(extents, true); err != nil {
			return err
		}
		if err := s.shareError(s.makeRoom()); err != nil {
			return err
		}
		if err := s.shareError(g.fillAll(extents, false)); err != nil {
			return err
		}
		s.finishLoading()
		return nil
	})
	return layout, err
}

// fillAll fills either the encoded parts or the others. The encoded ones go first, since they must decode before any item is touched.
func (g *verifiedParts) fillAll(extents []extent, encoded bool) error {
	for i, e := range extents {
		if e.part == nil || (e.Encoding != nil) != encoded {
			continue
		}
		if err := g.fill(i, e.part); err != nil {
			return err
		}
	}
	return nil
}

func (g *verifiedParts) fill(i int, p *part) error {
	switch p.Form {
	case item.Block:
		return g.fetch(i, p.Block.Shape, region{memory: p.memory, box: p.box(), ghosts: p.Ghosts})
	case item.Array, item.Share:
		return g.fetch(i, nil, region{memory: p.memory, first: p.start})
	case item.PerRank:
		return g.fillOwnValue(i, p)
	case item.Encoded:
		p.memory = make([]byte, p.length)
	}
	var want region
	if g.Rank == 0 {
		want.memory = p.memory
	}
	if err := g.fetch(i, nil, want); err != nil {
		return err
	}
	return native.Broadcast(g.Handle, p.memory, 0)
}

func (g *verifiedParts) fillOwnValue(i int, p *part) error {
	word := make([]byte, lengthBytes)
	if err := g.fetch(i, nil, region{memory: word, first: int64(g.Rank) * lengthBytes}); err != nil {
		return err
	}
	length := int64(binary.LittleEndian.Uint64(word))
	end := []int64{length}
	if err := g.sumSoFar(end); err != nil {
		return err
	}
	if err := g.shareError(aboutItem(p.Name, core.CheckValueLimit(int(length)))); err != nil {
		return err
	}
	p.memory = make([]byte, length)
	return g.fetch(i, nil, region{memory: p.memory, first: int64(g.Size)*lengthBytes + end[0] - length})
}

// snapshotOf gives each rank an even share of every item of a generation, as if it were an array that is being saved.
func (h *hosts) snapshotOf(s *session, number int64, room *arena) (taken *snapshot, err error) {
	err = h.withGeneration(s, number, func(g *verifiedParts) error {
		total := 0
		for _, entry := range g.layout {
			start, end := s.evenShare(entry.Length, s.Rank)
			s.parts = append(s.parts, &part{Spec: &item.Spec{Name: entry.Name, Form: item.Array}, element: entry.Element, start: start, length: end - start})
			total += int((end - start) * entry.Element.Bytes)
		}
		rest, err := room.take(total)
		if err := s.shareError(err); err != nil {
			return err
		}
		taken, s.copied = &snapshot{s, g.layout, rest}, true
		for i, p := range s.parts {
			p.memory, rest = rest[:s.ownBytes(p)], rest[s.ownBytes(p):]
			if err := g.fill(i, p); err != nil {
				return err
			}
		}
		return nil
	})
	return taken, err
}
