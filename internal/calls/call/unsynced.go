package call

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Unsynced is the part of a file in which a rank has written some bytes. The zero value is empty.
type Unsynced struct{ start, end, written int64 }

// Add records that so many bytes were written between start and end.
func (u *Unsynced) Add(start, end, written int64) {
	if u.written == 0 {
		u.start, u.end = start, end
	}
	u.start, u.end, u.written = min(u.start, start), max(u.end, end), u.written+written
}

// Flush brings that part to the disk a piece at a time, and notes each as progress. A sync is one system
// call, in which a slow disk cannot be told from a hang; it must still follow, but has little left to do.
// The system tells a descriptor of a failed write only once, so the sync may not repeat Flush's error.
func (u Unsynced) Flush(file *os.File) error {
	if u.written == 0 {
		return nil
	}
	pieces := (u.written-1)/int64(PieceBytes()) + 1
	// The steps go by what was written, since a rank's bytes may be spread over a file of any size.
	step := (u.end - u.start + pieces - 1) / pieces
	for at, fd := u.start, int(file.Fd()); at < u.end; at += step {
		_ = unix.SyncFileRange(fd, at+step, step, unix.SYNC_FILE_RANGE_WRITE) // Only a hint, which keeps the disk busy.
		err := unix.SyncFileRange(fd, at, step, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
		switch {
		case err == nil:
			NoteProgress()
		case errors.Is(err, errors.ErrUnsupported), errors.Is(err, unix.EINVAL), errors.Is(err, unix.ESPIPE), errors.Is(err, unix.EPERM), errors.Is(err, unix.EINTR):
			return nil // The call itself was refused, so the sync does it all.
		default:
			return &fs.PathError{Op: "sync", Path: file.Name(), Err: err}
		}
	}
	return nil
}
