package file

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// The libraries' collective transfers handle failure badly. One rank does the I/O
// for several: if that fails it leaves them waiting, and Open MPI also drops the
// count of a short write. So they are used only where they gain, which is for
// blocks of an array, and for a write only if it cannot run out of room.

// runTogether is this rank's part of a collective transfer, of which the longest has so many bytes.
func (t *transfer) runTogether(b *core.Base, longest int64) error {
	const hasBlock, lacksRoom, end, negatedLimit = 0, 1, 2, 3
	highest := [...]int64{hasBlock: 0, lacksRoom: 0, end: 0, negatedLimit: -fileSizeLimit()}
	if t.view.interleaves() {
		highest[hasBlock] = 1
	}
	if err := native.Combine(b.Line(), highest[:], native.Max); err != nil {
		return err
	}
	together := highest[hasBlock] != 0
	if together && t.writes {
		var reserved bool
		if highest[end], reserved = t.reserve(); !reserved {
			highest[lacksRoom] = 1
		}
		if err := native.Combine(b.Line(), highest[:], native.Max); err != nil {
			return err
		}
		together = highest[lacksRoom] == 0 && highest[end] <= -highest[negatedLimit]
	}
	if !together {
		return t.run(b, int64(t.buf.Size()), false)
	}
	err := t.run(b, longest, true)
	if err != nil {
		b.NoteStranding(err)
	}
	return err
}

func fileSizeLimit() int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) != nil {
		return 0
	}
	return int64(min(limit.Cur, math.MaxInt64))
}

// reserve gets the disk's promise of room for the span of a write, which ends at end.
func (t *transfer) reserve() (end int64, safe bool) {
	if t.buf.Len == 0 {
		return 0, true
	}
	start := t.view.place(t.offset)
	end = t.view.place(t.offset+int64(t.buf.Size())-1) + 1
	err := errors.ErrUnsupported
	if t.system != nil {
		err = unix.Fallocate(int(t.system.Fd()), unix.FALLOC_FL_KEEP_SIZE, start, end-start)
	}
	return end, err == nil || errors.Is(err, errors.ErrUnsupported) && !native.LosesWriteErrors()
}
