package file

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// The libraries' collective transfers handle failure badly. One rank does the I/O
// for several: if that fails it leaves them waiting, and Open MPI also drops the
// count of a short write. So they are used only where they gain, which is for
// blocks of an array, and for a write only if it cannot run out of room.

// runTogether is this rank's part of a collective transfer, of which the longest has so many bytes.
func (t *transfer) runTogether(b *core.Base, longest int64) (err error) {
	const interleaves, hasBlock, viewOffset, negatedViewOffset, size = 0, 1, 2, 3, 4
	highest := [...]int64{interleaves: boolToInt(t.view.interleaves()), hasBlock: boolToInt(len(t.view.Shape) > 0), viewOffset: t.view.offset, negatedViewOffset: -t.view.offset, size: 0}
	if !t.writes && b.Rank == 0 && len(t.view.Shape) > 0 {
		highest[size], _ = native.FileSize(b.Handle) // After a failure each rank asks for itself.
	}
	if err := native.Combine(b.InternalComm(), highest[:], native.Max); err != nil {
		return err
	}
	t.size = highest[size]
	oneView := highest[hasBlock] == 0 && highest[viewOffset] == -highest[negatedViewOffset]
	if t.writes && oneView && longest <= smallPart && b.Size > 1 {
		return t.writeGathered(b, longest)
	}
	together := highest[interleaves] != 0
	if together && t.writes {
		if together, err = t.reserve(b); err != nil {
			return err
		}
	}
	if !together {
		return t.runAlone(b)
	}
	err = t.run(b, longest, true)
	if err != nil {
		b.NotePartialFailure(err)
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

func boolToInt(yes bool) int64 {
	if yes {
		return 1
	}
	return 0
}

// reserve allocates room on the disk for all ranks' writes, and tells whether none of them can now run out of it. It is collective.
func (t *transfer) reserve(b *core.Base) (safe bool, err error) {
	start, end := int64(math.MaxInt64), int64(0)
	if t.buf.Len > 0 {
		start, end = t.view.place(t.offset), t.view.place(t.offset+int64(t.buf.Size())-1)+1
	}
	highest, spans := [...]int64{-start, end, -fileSizeLimit()}, []float64{float64(max(end-start, 0))}
	if err := native.Combine(b.InternalComm(), highest[:], native.Max); err != nil {
		return false, err
	}
	if err := native.Combine(b.InternalComm(), spans, native.Sum); err != nil {
		return false, err
	}
	first, last, limit := -highest[0], highest[1], -highest[2]
	// The spans mostly overlap, and then one request for all takes no more room than one from each rank could.
	if float64(last-first) <= spans[0] {
		start, end = first, last*boolToInt(b.Rank == 0)
	}
	reserved := []bool{end <= start || t.allocate(start, end)}
	err = native.Combine(b.InternalComm(), reserved, native.LogicalAnd)
	return reserved[0] && last <= limit, err
}

// allocate reserves these bytes. Where the file system cannot, a write is still safe if the library reports its errors.
func (f *File) allocate(start, end int64) (safe bool) {
	err := errors.ErrUnsupported
	system := f.system.open()
	if system != nil {
		err = unix.Fallocate(int(system.Fd()), unix.FALLOC_FL_KEEP_SIZE, start, end-start)
	}
	return err == nil || errors.Is(err, errors.ErrUnsupported) && !native.LosesWriteErrors()
}
