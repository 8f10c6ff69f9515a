package file

import (
	"cmp"
	"math"
	"os"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/ending"
)

var (
	opClose    = call.Define("Close", call.Closes).Agreeing()
	opSync     = call.Define("Sync", call.Collective).Agreeing()
	opTruncate = call.Define("Truncate", call.Collective).Agreeing()
	opSize     = call.Define("Size", call.Transfers)
)

// Close closes the file. An adopted one stays open for its owner. Collective; MPI_File_close.
func (f *File) Close() error {
	return f.object().Free(opClose, func(b *core.Base) error {
		if b.Adopted {
			return nil
		}
		_, err := f.checkSameCall(b, opClose, nil, 0)
		return err
	}, func(b *core.Base) error {
		err := b.FreeHandle()
		f.system.close()
		if f.mode&DeleteOnClose != 0 && b.Rank == 0 {
			err = cmp.Or(err, os.Remove(f.path))
		}
		if !b.Adopted {
			err = b.ShareError(b.InternalComm(), err)
		}
		return cmp.Or(err, b.FreeInternalComm())
	})
}

// Sync writes the ranks' data to the disk, and shows it to the other ranks.
// Collective; MPI_File_sync.
func (f *File) Sync() error {
	return f.collective(opSync, 0, func() error { return nil }, func(b *core.Base, _ valueRange) error {
		if f.mode&ReadOnly != 0 {
			return nil // Some libraries refuse, and there is nothing to write.
		}
		failure := f.flush()
		return cmp.Or(native.SyncFile(b.Handle), failure)
	})
}

// flush writes this rank's data to the disk in pieces, so that a long Sync shows progress and is not taken for a hang.
// It leaves a short one to the library, which saves opening a descriptor.
func (f *File) flush() error {
	const short = 1 << 20
	f.unsynced.Lock()
	written, bytes := f.unsynced.Unsynced, f.unsynced.bytes
	f.unsynced.Unsynced, f.unsynced.bytes = call.Unsynced{}, 0
	f.unsynced.Unlock()
	if bytes < int64(min(short, call.PieceBytes())) {
		return nil
	}
	system := f.system.open()
	if system != nil {
		return written.Flush(system)
	}
	return nil
}

// Truncate cuts or extends the file to size bytes. Collective; MPI_File_set_size.
func (f *File) Truncate(size int64) error {
	return f.collective(opTruncate, size, func() error {
		return cmp.Or(f.mode.allows(true), checkOffset("size", size, 0))
	}, func(b *core.Base, values valueRange) error {
		if values.least != values.most {
			return core.Refuse(errhandler.ErrNotSame, "the ranks' sizes range from %d to %d", values.least, values.most)
		}
		defer f.knownSize.Store(0)
		return f.classifyWriteError(native.TruncateFile(b.Handle, size))
	})
}

// Size returns the file's length in bytes, whatever the view. Local; MPI_File_get_size.
func (f *File) Size() (size int64, err error) {
	err = f.object().Do(opSize.Plain(), func(b *core.Base) (err error) {
		size, err = native.FileSize(b.Handle)
		return err
	})
	return size, err
}

func checkOffset(noun string, offset int64, length int) error {
	limit := math.MaxInt64 - int64(length)
	if offset < 0 || offset > limit {
		return core.Refuse(errhandler.ErrArg, "%s %d is outside 0..%d", noun, offset, limit)
	}
	return nil
}

// valueRange is the range of a value over the ranks.
type valueRange struct{ least, most int64 }

// collective is the preamble of every collective on an open file. It runs work only if check passes on every
// rank, and gives every rank the same outcome. Work is told the least and the greatest of the ranks' values.
func (f *File) collective(op *call.Op, value int64, check func() error, work func(*core.Base, valueRange) error) error {
	return f.object().Do(op.Plain(), func(b *core.Base) error {
		values, err := f.checkSameCall(b, op, check(), value)
		if err != nil {
			return err
		}
		b.Join()
		defer b.NotePartialFailure(nil)
		return b.ShareError(b.InternalComm(), work(b, values))
	})
}

// checkSameCall checks that all ranks are in the same call, and that none has refused it.
func (f *File) checkSameCall(b *core.Base, op *call.Op, refusal error, value int64) (values valueRange, err error) {
	if b.InternalComm() == 0 {
		internalComm, err := native.FileComm(b.Handle)
		if err != nil {
			return values, err
		}
		b.SetInternalComm(internalComm)
	}
	const code, negatedCode, most, negatedLeast, refused, closing = 0, 1, 2, 3, 4, 5
	highest := [...]int64{code: int64(op.Code), negatedCode: -int64(op.Code), most: value, negatedLeast: -value, refused: boolToInt(refusal != nil), closing: boolToInt(op == opClose)}
	if err := native.Combine(b.InternalComm(), highest[:], native.Max); err != nil {
		return values, err
	}
	if highest[code] != -highest[negatedCode] {
		comparison := (&audit.Signature{Op: op}).Compare(b.InternalComm(), b.Rank, b.Members, true)
		differ := core.CallError("", "", comparison.Result())
		if highest[closing] != 0 { // That Close may have been deferred by an error.
			differ.Err = ending.MarkSecondary(differ.Err, false)
		}
		return values, differ
	}
	if highest[refused] != 0 {
		return values, b.ShareError(b.InternalComm(), refusal)
	}
	return valueRange{-highest[negatedLeast], highest[most]}, nil
}
