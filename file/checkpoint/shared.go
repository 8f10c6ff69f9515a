package checkpoint

import (
	"cmp"
	"os"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

// sharedFile is the store that is one file, of which each rank writes its share.
type sharedFile struct {
	// target is the checkpoint's path, behind any links.
	target string
	// stripes is what Lustre is asked for. Zero leaves the layout to the folder.
	stripes int
	partial *os.File
	// notesSaved has it tell mpiguard run of new content, which a series does by itself.
	notesSaved bool
}

// write has every rank write its share to the partial file, and stores the items' checksums in the layout.
func (f *sharedFile) write(s *session, layout []checkpointfile.Item) error {
	if err := f.openPartial(s); err != nil {
		return err
	}
	checksums, err := s.writeParts(f.partial, layout)
	if s.Rank != 0 {
		err = cmp.Or(err, f.partial.Close()) // NFS may tell of a failure only now.
	}
	if core.IsLoss(err) {
		return err
	}
	if err := combine(s, checksums, native.BitXor); err != nil {
		return err
	}
	for i := range layout {
		layout[i].Checksum = checksums[i]
	}
	return s.shareError(err)
}

func (f *sharedFile) commit(s *session, layout []checkpointfile.Item) error {
	if s.Rank != 0 {
		return nil
	}
	return f.rename(checkpointfile.EncodeHeader(layout))
}

func (f *sharedFile) close(s *session, failure error) {
	s.NoteFailure(failure)
	// After a death, the survivors may be writing the next one already.
	if failure != nil && s.Rank == 0 && !core.IsLoss(failure) && hasItsName(f.partial) {
		_ = os.Remove(f.partial.Name())
	}
	_ = f.partial.Close()
}

// writeParts returns this rank's contributions to the checksums.
func (s *session) writeParts(partial *os.File, layout []checkpointfile.Item) ([]uint32, error) {
	checksums, w := make([]uint32, len(s.parts)), writer{file: partial, backgroundComm: s.backgroundComm}
	for i, p := range s.parts {
		entry := layout[i]
		if p.IsReplicated() && s.Rank != 0 && !s.copied {
			p.summary = summarize(p.data) // The first rank is writing its own meanwhile.
		}
		for _, r := range s.runsOf(p) {
			w.seek(entry.Offset + r.start)
			switch {
			case p.Form == item.Block:
				if err := s.tradeBlock(p, true, w.write); err != nil {
					return checksums, err
				}
			case s.copied:
				w.write(r.data[0])
			default:
				w.writeCopy(r.data)
			}
			checksums[i] ^= checkpointfile.Contribution(w.sum, entry.Offset+entry.Bytes()-w.at)
		}
	}
	return checksums, w.sync()
}
