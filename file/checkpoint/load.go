package checkpoint

import (
	"cmp"
	"os"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

var (
	opLoad = call.Define("checkpoint.Load", call.Collective).Agreeing()
	opList = call.Define("checkpoint.List", call.Collective).Agreeing()
)

// Load fills the items from the checkpoint at path. The ranks may divide an
// array in any way, but their parts must add up to its length (ErrCount), and
// have its type and layout (ErrType). A [PerRank] needs the ranks that saved it (ErrCount), and an item that is not there is ErrName. The whole file
// is verified first, each rank reading its share, and if that fails no item is
// touched. Collective; MPI has no such call.
func Load(c *comm.Comm, path string, items ...Item) error {
	return collective(c, opLoad, path, items, func(s *session) error { return s.withFile(s.load) })
}

// Entry describes an item of a checkpoint.
type Entry struct {
	Name string
	// Type is the elements' underlying Go type, such as "float64". An int is "int64". A struct
	// or an array has the name with which it was saved, and an [Encoded] has "encoded" before that, as a [PerRank] has "per-rank".
	Type string
	// Length is the elements over all ranks. It is 1 for a [Value] or an [Encoded], and the number of ranks for a [PerRank].
	Length int
}

// List returns the items of the checkpoint at path, so that the ranks can size
// their parts. It verifies the header, and leaves the data to [Load]. Collective; MPI has no such call.
func List(c *comm.Comm, path string) (entries []Entry, err error) {
	err = collective(c, opList, path, nil, func(s *session) error {
		return s.withFile(func(_ *os.File, layout []checkpointfile.Item) error {
			entries = entriesOf(layout)
			return nil
		})
	})
	return entries, err
}

func entriesOf(layout []checkpointfile.Item) (entries []Entry) {
	for _, entry := range layout {
		entries = append(entries, Entry{entry.Name, entry.Element.String(), int(entry.Count())})
	}
	return entries
}

// extent is the bytes of a stored item that this rank reads. Part is nil if it only verifies them.
type extent struct {
	entry         checkpointfile.Item
	start, length int64
	*part
}

// load verifies the file, decodes what is encoded, and only then touches the items.
func (s *session) load(file *os.File, layout []checkpointfile.Item) error {
	extents, err := s.planLoad(layout)
	if err != nil {
		return err
	}
	if err := s.shareError(s.verifyPadding(file, layout)); err != nil {
		return err
	}
	scratch := make([]byte, 256<<10)
	if err := s.readAll(file, extents, func(r *reader, e extent) error { r.verify(e, scratch); return nil }); err != nil {
		return err
	}
	for _, e := range extents {
		if e.part == nil || e.Form != item.PerRank {
			continue
		}
		if err := s.readOwnValue(file, e); err != nil {
			return err
		}
	}
	if err := s.shareError(s.makeRoom()); err != nil {
		return err
	}
	// What lands in memory is verified again, in case the file has changed since.
	filled := slices.DeleteFunc(extents, func(e extent) bool { return e.part == nil || e.Encoding != nil })
	if err := s.readAll(file, filled, s.fill); err != nil {
		return err
	}
	s.finishLoading()
	return nil
}

// finishLoading puts the items in place that makeRoom has prepared.
func (s *session) finishLoading() {
	for _, p := range s.parts {
		if p.keep != nil {
			p.keep()
		}
	}
	for _, p := range s.parts {
		if p.IsReplicated() {
			p.finishLoading(s.Rank)
		}
	}
}

// verifyPadding checks the unused bytes before each item. The ranks take the items in turn.
func (s *session) verifyPadding(file *os.File, layout []checkpointfile.Item) error {
	for i := s.Rank; i < len(layout); i += s.Size {
		if err := layout[i].VerifyPadding(file); err != nil {
			return err
		}
	}
	return nil
}

// planLoad checks that the ranks' parts fit the stored items, and returns what this rank reads of each. It is collective.
func (s *session) planLoad(layout []checkpointfile.Item) ([]extent, error) {
	if err := s.locate(); err != nil {
		return nil, err
	}
	extents, err := s.divide(layout)
	return extents, s.shareError(err)
}

// divide returns what this rank reads of each stored item. The ranks verify even shares of one that the program has not asked for.
func (s *session) divide(layout []checkpointfile.Item) ([]extent, error) {
	extents, places := make([]extent, len(layout)), map[string]int{}
	for i, entry := range layout {
		start, end := s.evenShare(entry.Bytes(), s.Rank)
		extents[i], places[entry.Name] = extent{entry: entry, start: start, length: end - start}, i
	}
	for _, p := range s.parts {
		at, found := places[p.Name]
		if !found {
			return nil, core.Refuse(errhandler.ErrName, "it has no item %q", p.Name)
		}
		if err := s.match(p, layout[at]); err != nil {
			return nil, err
		}
		extents[at].part = p
		if p.Form == item.Block {
			start, end := s.blockShare(p)
			extents[at].start, extents[at].length = start, end-start
		} else if p.Form != item.PerRank {
			extents[at].start, extents[at].length = p.start*p.element.Bytes, p.length*p.element.Bytes
		}
	}
	return extents, nil
}

// match checks that a part can be loaded, and gives it its length if the file decides that.
func (s *session) match(p *part, entry checkpointfile.Item) error {
	if err := entry.Element.Check(p.Name, p.element); err != nil {
		return err
	}
	switch {
	case p.Form == item.Encoded:
		p.length = entry.Length
		return aboutItem(p.Name, core.CheckValueLimit(int(p.length)))
	case p.Form == item.PerRank && entry.Shape[0] != s.Size:
		return core.Refuse(errhandler.ErrCount, "%q holds a value for each of %d ranks, and cannot be loaded on %d", p.Name, entry.Shape[0], s.Size)
	case p.Form == item.PerRank:
	case p.Form == item.Share:
		start, end := s.evenShare(entry.Length, s.Rank)
		p.start, p.length = start, end-start
	case p.Form == item.Block && entry.Shape != nil && !slices.Equal(entry.Shape, p.Block.Shape):
		return core.Refuse(errhandler.ErrDims, "%q has the shape %v, not %v", p.Name, entry.Shape, p.Block.Shape)
	case entry.Length != p.total:
		return core.Refuse(errhandler.ErrCount, "%q has %d elements, and the ranks ask for %d", p.Name, entry.Length, p.total)
	}
	return nil
}

// makeRoom prepares the items that Load replaces.
func (s *session) makeRoom() (err error) {
	for _, p := range s.parts {
		switch p.Form {
		case item.Share:
			p.memory, p.keep = p.Resize(int(p.length))
		case item.Encoded, item.PerRank:
			if p.keep, err = p.Encoding.Decode(p.memory); err != nil {
				return aboutItem(p.Name, err)
			}
		}
	}
	return nil
}

// reader reads this rank's run of an item, and stops at the first failure.
type reader struct {
	file *os.File
	at   int64
	sum  uint32
	err  error
}

func (r *reader) read(data []byte) {
	for piece := range slices.Chunk(data, call.PieceBytes()) {
		if r.err != nil {
			return
		}
		r.err = checkpointfile.ReadAt(r.file, piece, r.at)
		r.sum, r.at = checkpointfile.Sum(r.sum, piece), r.at+int64(len(piece))
		call.NoteProgress()
	}
}

func (r *reader) verify(e extent, scratch []byte) {
	if e.part != nil && e.Form == item.Encoded {
		e.memory = make([]byte, e.length)
		r.read(e.memory)
		return
	}
	for left := e.length; left > 0; left -= int64(len(scratch)) {
		r.read(scratch[:min(left, int64(len(scratch)))])
	}
}

func (s *session) fill(r *reader, e extent) error {
	if e.Form == item.Block {
		return s.tradeBlock(e.part, false, r.read)
	}
	r.read(e.memory)
	return nil
}

// readAll has each extent read, and compares the checksums.
func (s *session) readAll(file *os.File, extents []extent, read func(*reader, extent) error) error {
	checksums, r := make([]uint32, len(extents)), reader{file: file}
	for i, e := range extents {
		r.at, r.sum = e.entry.Offset+e.start, 0
		if err := read(&r, e); err != nil {
			return err
		}
		whole := e.part != nil && e.IsReplicated() // Every rank has read its own copy.
		if whole && r.sum != e.entry.Checksum {
			r.err = cmp.Or(r.err, e.entry.WrongChecksum())
		}
		if !whole || s.Rank == 0 {
			checksums[i] = checkpointfile.Contribution(r.sum, e.entry.Bytes()-e.start-e.length)
		}
	}
	return s.compareChecksums(extents, checksums, r.err)
}

// compareChecksums combines the ranks' contributions to each item's checksum, and compares the result with the stored one. Failure is this rank's failure to read.
func (s *session) compareChecksums(extents []extent, checksums []uint32, failure error) error {
	if err := s.shareError(failure); err != nil {
		return err
	}
	if err := native.Combine(s.Handle, checksums, native.BitXor); err != nil {
		return err
	}
	for i, e := range extents {
		if checksums[i] != e.entry.Checksum {
			failure = e.entry.WrongChecksum()
		}
	}
	return s.shareError(failure)
}
