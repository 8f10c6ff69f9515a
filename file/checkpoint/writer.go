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

const (
	// writePiece fits a processor's cache, where it is copied and summed.
	writePiece = 1 << 20
	// steadyPiece is for memory that needs no copy. After each system call, a goroutine beside
	// the solver may wait 10 ms for its processor, so it makes fewer.
	steadyPiece = 4 << 20
)

var copyBuffers = sync.Pool{New: func() any { return new([writePiece]byte) }}

// writer writes runs of a file, and stops at the first failure.
type writer struct {
	file *os.File
	// backgroundComm may be nil. If it is interrupted, that counts as a failure to write.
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
	scratch := copyBuffers.Get().(*[writePiece]byte)
	defer copyBuffers.Put(scratch)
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
