package checkpoint

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// store is where one checkpoint goes: a file that all ranks share, or the hosts' own folders.
type store interface {
	// write puts this rank's parts where no Load looks yet. It is collective, and fails on all ranks alike.
	write(s *session, layout []checkpointfile.Item) error
	// commit does this rank's share of making them the checkpoint. It is local.
	commit(s *session, layout []checkpointfile.Item) error
	// close follows in any case, and is told the outcome.
	close(s *session, failure error)
}

// writeTo stores the checkpoint that layout describes, unless check, which may be nil, then refuses it.
func (s *session) writeTo(to store, layout []checkpointfile.Item, check func() error) (err error) {
	defer func() { to.close(s, err) }()
	if err := to.write(s, layout); err != nil {
		return err
	}
	if check != nil {
		if err := check(); err != nil {
			return err
		}
	}
	return s.shareError(to.commit(s, layout))
}

const (
	// writePiece fits a processor's cache, where it is copied and summed.
	writePiece = 1 << 20
	// steadyPiece is for memory that needs no copy. After each system call, a goroutine beside
	// the solver may wait 10 ms for its processor, so it makes fewer.
	steadyPiece = 4 << 20
)

var pieces = sync.Pool{New: func() any { return new([writePiece]byte) }}

// writer writes runs of a file, and stops at the first failure.
type writer struct {
	file *os.File
	// backgroundComm may be nil. Its interruption is such a failure.
	backgroundComm *backgroundComm
	at             int64
	sum            uint32
	err            error
	written        []call.Unsynced
	// unsummed says that the data has its checksum already.
	unsummed bool
}

// seek begins a run.
func (w *writer) seek(at int64) {
	w.at, w.sum, w.written = at, 0, append(w.written, call.Unsynced{})
}

func (w *writer) write(data []byte) {
	for piece := range slices.Chunk(data, min(call.PieceBytes(), steadyPiece)) {
		w.err = cmp.Or(w.err, w.backgroundComm.interruption())
		if w.err != nil {
			return
		}
		length := int64(len(piece))
		if !w.unsummed {
			w.sum = checkpointfile.Sum(w.sum, piece)
		}
		_, w.err = w.file.WriteAt(piece, w.at)
		// Only a hint, so that the disk works while the next piece is copied.
		_ = unix.SyncFileRange(int(w.file.Fd()), w.at, length, unix.SYNC_FILE_RANGE_WRITE)
		w.written[len(w.written)-1].Add(w.at, w.at+length, length)
		w.at += length
		call.NoteProgress()
	}
}

// writeCopy sums and writes one copy, so that the two agree even if the program is changing its memory.
func (w *writer) writeCopy(data codec.Parts) {
	scratch := pieces.Get().(*[writePiece]byte)
	defer pieces.Put(scratch)
	filled := 0
	for _, rest := range data {
		for len(rest) > 0 {
			copied := copy(scratch[filled:], rest)
			filled, rest = filled+copied, rest[copied:]
			if filled == len(scratch) {
				w.write(scratch[:])
				filled = 0
			}
		}
	}
	w.write(scratch[:filled])
}

// sync brings all runs to the disk, or returns the first failure.
func (w *writer) sync() error {
	if w.err != nil {
		return w.err
	}
	for _, run := range w.written {
		if err := run.Flush(w.file); err != nil {
			return err
		}
	}
	err := w.file.Sync()
	call.NoteProgress() // Another sync follows.
	return err
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(folder.Sync(), folder.Close())
}
