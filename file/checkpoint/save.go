package checkpoint

import (
	"cmp"
	"hash/crc32"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/internal/call"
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
// Collective; MPI has no such call.
func Save(c *comm.Comm, path string, items ...Item) error {
	return collective(c, opSave, path, items, (*session).save)
}

func (s *session) save() (err error) {
	if err := s.locate(); err != nil {
		return err
	}
	layout, err := s.describe()
	if err != nil {
		return err
	}
	version := versionFor(layout)
	layOut(layout, len(encodeHeader(layout, version)))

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
		layout[i].checksum = checksums[i]
	}
	if s.Rank == 0 {
		err = commit(partial, encodeHeader(layout, version), target)
	}
	return s.shareError(err)
}

// describe lists the items as they will be stored, and leaves in each part what this rank writes.
func (s *session) describe() ([]stored, error) {
	layout := make([]stored, len(s.parts))
	for i := range s.parts {
		p := &s.parts[i]
		if p.Form == item.Encoded {
			if err := s.shareError(s.encode(p)); err != nil {
				return nil, err
			}
		}
		if p.Single() && s.Rank != 0 {
			p.memory = nil
		}
		layout[i] = stored{name: p.Name, element: p.element, length: p.total, single: p.Single(), shape: p.Block.Shape}
	}
	return layout, nil
}

func (s *session) encode(p *part) (err error) {
	if s.Rank == 0 {
		p.memory, err = p.Encode()
	}
	length := []int{len(p.memory)}
	failure := native.Broadcast(s.Handle, length, 0)
	p.total = int64(length[0])
	return cmp.Or(failure, about(p.Name, cmp.Or(err, core.CheckValueLimit(length[0]))))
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
		w.sum = crc32.Update(w.sum, castagnoli(), piece)
		_, w.err = w.file.WriteAt(piece, w.at)
		// Only a hint, so that the disk works while the next piece is copied.
		_ = unix.SyncFileRange(int(w.file.Fd()), w.at, int64(len(piece)), unix.SYNC_FILE_RANGE_WRITE)
		w.at += int64(len(piece))
		call.NoteProgress()
	}
}

var pieces = sync.Pool{New: func() any { return new([writePiece]byte) }}

// writeParts sums and writes one copy, so that the two agree even if the program is changing its memory.
func (s *session) writeParts(partial *os.File, layout []stored) ([]uint32, error) {
	scratch := pieces.Get().(*[writePiece]byte)
	defer pieces.Put(scratch)
	checksums, w := make([]uint32, len(s.parts)), writer{file: partial}
	written := make([]call.Unsynced, len(s.parts))
	for i, p := range s.parts {
		start := p.start * p.element.bytes
		if p.Form == item.Block {
			start, _ = s.evenShare(layout[i].bytes(), s.Rank)
		}
		start += layout[i].offset
		w.at, w.sum = start, 0
		if p.Form == item.Block {
			if err := s.tradeBlock(&p, true, w.write); err != nil {
				return nil, err
			}
		} else {
			for piece := range slices.Chunk(p.memory, writePiece) {
				w.write(scratch[:copy(scratch[:], piece)])
			}
		}
		checksums[i] = contribution(w.sum, layout[i].offset+layout[i].bytes()-w.at)
		written[i].Add(start, w.at, w.at-start)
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
