package file

import (
	"cmp"
	"io"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opReadAt     = call.Define("ReadAt", call.Transfers)
	opWriteAt    = call.Define("WriteAt", call.Transfers)
	opReadAtAll  = call.Define("ReadAtAll", call.Collective).Agreeing()
	opWriteAtAll = call.Define("WriteAtAll", call.Collective).Agreeing()
)

// ReadAt fills buf from byteOffset in the view on, and returns the number of
// whole elements read. If that is short it also returns io.EOF, which calls no
// handler. Not collective; MPI_File_read_at.
func ReadAt[T any](f *File, buf []T, byteOffset int64) (int, error) {
	return f.transfer(opReadAt, native.BufferOf(buf), byteOffset)
}

// WriteAt writes buf from byteOffset in the view on, and returns the number of
// elements written. A short write is an error. Not collective; MPI_File_write_at.
func WriteAt[T any](f *File, buf []T, byteOffset int64) (int, error) {
	return f.transfer(opWriteAt, native.BufferOf(buf), byteOffset)
}

// ReadAtAll is [ReadAt] by all ranks at once. Only the ranks that reach the end
// get io.EOF. Collective; MPI_File_read_at_all.
func ReadAtAll[T any](f *File, buf []T, byteOffset int64) (int, error) {
	return f.transfer(opReadAtAll, native.BufferOf(buf), byteOffset)
}

// WriteAtAll is [WriteAt] by all ranks at once. Collective; MPI_File_write_at_all.
func WriteAtAll[T any](f *File, buf []T, byteOffset int64) (int, error) {
	return f.transfer(opWriteAtAll, native.BufferOf(buf), byteOffset)
}

// ReaderAt returns [ReadAt] as an io.ReaderAt. Local; no MPI call.
func (f *File) ReaderAt() io.ReaderAt { return byteAccess{f} }

// WriterAt returns [WriteAt] as an io.WriterAt. Local; no MPI call.
func (f *File) WriterAt() io.WriterAt { return byteAccess{f} }

type byteAccess struct{ file *File }

func (a byteAccess) ReadAt(p []byte, offset int64) (int, error)  { return ReadAt(a.file, p, offset) }
func (a byteAccess) WriteAt(p []byte, offset int64) (int, error) { return WriteAt(a.file, p, offset) }

// transfer is one read or write.
type transfer struct {
	*File
	buf    native.Buffer
	offset int64
	writes bool
	done   int // bytes
	// size is a length that another rank has just seen the file to have, or zero.
	size int64
}

func (f *File) transfer(op *call.Op, buf native.Buffer, offset int64) (int, error) {
	t := transfer{File: f, buf: buf, offset: offset, writes: op == opWriteAt || op == opWriteAtAll}
	var err error
	if op.Role == call.Collective {
		err = f.collective(op, int64(buf.Size()), t.check, func(b *core.Base, sizes valueRange) error {
			core.NoteBytesOf(op, buf.Size())
			return t.runTogether(b, sizes.most)
		})
	} else {
		err = f.object().Move(op.Plain(), buf.Size(), func(b *core.Base) error {
			f.viewing.RLock()
			defer f.viewing.RUnlock()
			if err := t.check(); err != nil {
				return err
			}
			return t.runAlone(b)
		})
	}
	count := buf.Type.Count(t.done)
	if err == nil && count < buf.Len {
		err = io.EOF
	}
	return count, err
}

func (t *transfer) check() error {
	if err := cmp.Or(t.buf.Type.Check(), t.mode.allows(t.writes), checkOffset("offset", t.offset, t.buf.Size()), t.checkViewKnown()); err != nil {
		return err
	}
	end := t.offset + int64(t.buf.Size())
	if t.writes && t.buf.Len > 0 && end > t.view.capacity() {
		return core.Refuse(errhandler.ErrCount, "%d bytes at offset %d do not fit the view's block of %d", t.buf.Size(), t.offset, t.view.capacity())
	}
	return nil
}

func (t *transfer) runAlone(b *core.Base) error { return t.run(b, int64(t.buf.Size()), false) }

// run moves the data in pieces, each of which counts as progress for the watchdog. In a
// collective, a rank keeps taking part with empty pieces until the longest transfer is over.
func (t *transfer) run(b *core.Base, longest int64, collective bool) (failure error) {
	data := t.buf.Bytes()
	if !t.writes {
		var there int64
		there, failure = t.readable(b)
		data = data[:there-there%int64(t.buf.Type.Size())]
	}
	most := call.PieceBytes()
	for left := longest; left > 0; left -= int64(most) {
		piece, at := data[:min(len(data), most)], t.offset+int64(t.done)
		if failure != nil || len(piece) == 0 {
			piece, at = nil, 0
			if !collective {
				break
			}
		}
		n, err := native.TransferFile(b.Handle, t.writes, collective, piece, at)
		t.noteMoved(at, int64(n))
		t.done, data = t.done+n, data[n:]
		if err == nil && n < len(piece) {
			data = nil
			err = t.explainShortCount(b)
		}
		failure = cmp.Or(failure, err)
		if collective && left > int64(most) {
			// A rank that has failed must not begin the next piece while the others are still in this one.
			b.NotePartialFailure(failure)
			failure = cmp.Or(failure, native.Barrier(b.InternalComm()))
		}
	}
	if t.writes && failure != nil {
		t.dropLocks()
		return t.classifyWriteError(failure)
	}
	return failure
}

// explainShortCount returns nil for a read that has met the end of a file which was cut by other means.
// Any other short count is a failure, for which Open MPI 4 gives no error.
func (t *transfer) explainShortCount(b *core.Base) error {
	t.knownSize.Store(0)
	if t.writes {
		return core.Refuse(errhandler.ErrIO, "only %d of %d bytes were written", t.done, t.buf.Size())
	}
	size, err := native.FileSize(b.Handle)
	if err != nil || t.view.visible(size)-t.offset <= int64(t.done) {
		return err
	}
	return core.Refuse(errhandler.ErrIO, "only %d of %d bytes were read, though the file has more", t.done, t.buf.Size())
}

// readable returns the bytes of a read that the file has. Libraries differ on the count of a read past the end, so none goes there.
// If the file has since been cut by other means, they still count right, but not through a Block.
func (t *transfer) readable(b *core.Base) (bytes int64, err error) {
	wanted := min(int64(t.buf.Size()), max(t.view.capacity()-t.offset, 0))
	size := t.size
	if len(t.view.Shape) == 0 {
		size = t.knownSize.Load()
	}
	if wanted > 0 && t.view.visible(size)-t.offset < wanted {
		size, err = native.FileSize(b.Handle)
		t.knownSize.Store(size)
	}
	return min(max(t.view.visible(size)-t.offset, 0), wanted), err
}

// noteMoved records a piece that was read or written at an offset in the view.
func (t *transfer) noteMoved(at, bytes int64) {
	if bytes == 0 {
		return
	}
	call.NoteProgress()
	if !t.writes {
		return
	}
	start, end := t.view.place(at), t.view.place(at+bytes-1)+1
	t.unsynced.Lock()
	defer t.unsynced.Unlock()
	t.unsynced.Add(start, end, bytes)
	t.unsynced.bytes += bytes
	t.knownSize.Store(max(t.knownSize.Load(), end))
}

// dropLocks frees the other ranks from the lock that MPICH keeps when a write through a view fails.
func (f *File) dropLocks() {
	if !f.view.interleaves() {
		return
	}
	system := f.system.open()
	if system != nil {
		_ = unix.FcntlFlock(system.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
	}
}

// classifyWriteError gives a failed write its class. No library says that the disk is full, so it asks the file system.
func (f *File) classifyWriteError(err error) error {
	if err == nil {
		return nil
	}
	failure := core.CallError("", "", err)
	var disk unix.Statfs_t
	switch {
	case f.path != "" && unix.Statfs(filepath.Dir(f.path), &disk) == nil && disk.Blocks > 0 && disk.Bavail == 0:
		failure.Class = errhandler.ErrNoSpace
	case failure.Class != errhandler.ErrNoSpace && failure.Class != errhandler.ErrQuota && !core.IsLoss(err):
		failure.Class = errhandler.ErrIO
	}
	return failure
}
