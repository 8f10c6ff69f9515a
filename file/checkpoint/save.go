package checkpoint

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/codec"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/item"
	"github.com/mpiguard/mpiguard/internal/native"
)

var opSave = call.Define("checkpoint.Save", call.Collective).Agreeing()

// writePiece fits a processor's cache, where it is copied and summed.
const writePiece = 1 << 20

// Save writes the items to path+".partial", syncs that, and renames it to path.
// A failure or a death at any moment leaves the previous checkpoint whole, and of
// two Saves at once, one whole wins. It copies the arrays a small piece at a time.
// If the ranks differ in a single value, or in their collectives so far, Save is
// ErrNotSame and the previous checkpoint stays. Collective; MPI has no such call.
func Save(c *comm.Comm, path string, items ...Item) error {
	return collective(c, opSave, path, items, (*session).save)
}

func (s *session) save() (err error) {
	if err := s.shareError(s.takeValues()); err != nil {
		return err
	}
	if err := s.locate(); err != nil {
		return err
	}
	layout, err := s.describe()
	if err := s.shareError(err); err != nil {
		return err
	}
	checkpointfile.LayOut(layout)

	target, partial, err := s.openPartial()
	defer func() {
		// After a death, the survivors may be writing the next one already.
		if s.NoteFailure(err); err != nil && s.Rank == 0 && !core.IsLoss(err) && hasItsName(partial) {
			_ = os.Remove(partial.Name())
		}
		_ = partial.Close()
	}()
	if err != nil {
		return err
	}
	checksums, err := s.writeParts(partial, layout)
	if s.Rank != 0 {
		err = cmp.Or(err, partial.Close()) // NFS may tell of a failure only now.
	}
	if err := s.shareError(err); err != nil {
		return err
	}
	if err := native.Combine(s.Handle, checksums, native.BitXor); err != nil {
		return err
	}
	for i := range layout {
		layout[i].Checksum = checksums[i]
	}
	if err := s.compareSingles(layout); err != nil {
		return err
	}
	if s.Rank == 0 {
		err = commit(partial, checkpointfile.EncodeHeader(layout), target)
	}
	return s.shareError(err)
}

// takeValues encodes the items that are Go values. Only the first rank's Encoded has a length.
func (s *session) takeValues() error {
	for i := range s.parts {
		p := &s.parts[i]
		if p.Encoding == nil && p.Form != item.Value {
			continue
		}
		if err := p.takeContent(s.Rank); err != nil {
			return about(p.Name, err)
		}
		if p.Form == item.PerRank || p.Form == item.Encoded && s.Rank == 0 {
			p.length = int64(p.data.Len())
		}
	}
	return nil
}

// describe lists the items as they will be stored. It refuses a value that this rank could not load.
func (s *session) describe() (layout []checkpointfile.Item, err error) {
	for _, p := range s.parts {
		entry := checkpointfile.Item{Name: p.Name, Element: p.element, Length: p.total, Single: p.Single(), Shape: p.Block.Shape}
		switch p.Form {
		case item.Encoded:
			err = cmp.Or(err, about(p.Name, core.CheckValueLimit(int(p.total))))
		case item.PerRank:
			err = cmp.Or(err, about(p.Name, core.CheckValueLimit(int(p.length))))
			entry.Length, entry.Shape = int64(s.Size)*lengthBytes+p.total, []int{s.Size}
		default:
		}
		layout = append(layout, entry)
	}
	return layout, err
}

// run is bytes that follow each other in the file, from start within their item.
type run struct {
	start int64
	data  codec.Parts
}

// runsOf lists what this rank writes of a part. A Block's one run gets its data from other ranks.
func (s *session) runsOf(p *part, entry checkpointfile.Item) []run {
	switch {
	case p.Form == item.Block:
		start, _ := s.evenShare(entry.Bytes(), s.Rank)
		return []run{{start: start}}
	case p.Form == item.PerRank:
		return s.runsOfOwnValue(p)
	case !p.Single():
		return []run{{p.start * p.element.Bytes, codec.Parts{p.memory}}}
	case s.Rank == 0:
		return []run{{0, p.data}}
	}
	return nil
}

// writer writes this rank's run of an item, and stops at the first failure.
type writer struct {
	file *os.File
	at   int64
	sum  uint32
	err  error
}

func (w *writer) write(data []byte) {
	for piece := range slices.Chunk(data, call.PieceBytes()) {
		if w.err != nil {
			return
		}
		w.sum = checkpointfile.Sum(w.sum, piece)
		_, w.err = w.file.WriteAt(piece, w.at)
		// Only a hint, so that the disk works while the next piece is copied.
		_ = unix.SyncFileRange(int(w.file.Fd()), w.at, int64(len(piece)), unix.SYNC_FILE_RANGE_WRITE)
		w.at += int64(len(piece))
		call.NoteProgress()
	}
}

// writeCopy sums and writes one copy, so that the two agree even if the program is changing its memory.
func (w *writer) writeCopy(data codec.Parts, scratch []byte) {
	filled := 0
	for _, rest := range data {
		for len(rest) > 0 {
			copied := copy(scratch[filled:], rest)
			filled, rest = filled+copied, rest[copied:]
			if filled == len(scratch) {
				w.write(scratch)
				filled = 0
			}
		}
	}
	w.write(scratch[:filled])
}

var pieces = sync.Pool{New: func() any { return new([writePiece]byte) }}

// writeParts returns this rank's contributions to the checksums.
func (s *session) writeParts(partial *os.File, layout []checkpointfile.Item) ([]uint32, error) {
	scratch := pieces.Get().(*[writePiece]byte)
	defer pieces.Put(scratch)
	checksums, w := make([]uint32, len(s.parts)), writer{file: partial}
	var written []call.Unsynced
	for i := range s.parts {
		p, entry := &s.parts[i], layout[i]
		if p.Single() && s.Rank != 0 {
			p.summary = summarize(p.data) // The first rank is writing its own meanwhile.
		}
		for _, r := range s.runsOf(p, entry) {
			start := entry.Offset + r.start
			w.at, w.sum = start, 0
			if p.Form == item.Block {
				if err := s.tradeBlock(p, true, w.write); err != nil {
					return nil, err
				}
			}
			w.writeCopy(r.data, scratch[:])
			checksums[i] ^= checkpointfile.Contribution(w.sum, entry.Offset+entry.Bytes()-w.at)
			written = append(written, call.Unsynced{})
			written[len(written)-1].Add(start, w.at, w.at-start)
		}
	}
	if w.err != nil {
		return nil, w.err
	}
	for _, part := range written {
		if err := part.Flush(partial); err != nil {
			return nil, err
		}
	}
	err := partial.Sync()
	call.NoteProgress() // Another sync follows.
	return checksums, err
}
