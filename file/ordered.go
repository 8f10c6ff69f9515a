package file

import (
	"cmp"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var opWriteOrdered = call.Define("WriteOrdered", call.Collective).Agreeing()

// WriteOrdered appends the ranks' buf, of any lengths, to the file in rank order, and
// returns the number of this rank's elements written. Under a view it is
// ErrUnsupportedOperation. Collective; stands for MPI_File_write_ordered.
func WriteOrdered[T any](f *File, buf []T) (int, error) {
	t := transfer{File: f, buf: native.BufferOf(buf), writes: true}
	err := f.collective(opWriteOrdered, int64(t.buf.Size()), func() error {
		if f.view.offset != 0 || len(f.view.Shape) > 0 {
			return core.Refuse(errhandler.ErrUnsupportedOperation, "the file has a view; SetView with offset 0 and the zero Block removes it")
		}
		return t.check()
	}, func(b *core.Base, sizes valueRange) error {
		core.NoteBytesOf(opWriteOrdered, t.buf.Size())
		// No rank writes before all have seen the size, of which a host may know only its own writes.
		size, sizeErr := native.FileSize(b.Handle)
		end, upTo := [...]int64{size}, [...]int64{int64(t.buf.Size())}
		if err := b.ShareError(b.InternalComm(), sizeErr); err != nil {
			return err
		}
		if err := cmp.Or(native.Combine(b.InternalComm(), end[:], native.Max), native.CombineSoFar(b.InternalComm(), upTo[:], native.Sum)); err != nil {
			return err
		}
		t.offset = end[0] + upTo[0] - int64(t.buf.Size())
		if sizes.most <= smallPart && b.Size > 1 {
			return t.writeGathered(b, sizes.most)
		}
		return t.runAlone(b)
	})
	return t.buf.Type.Count(t.done), err
}
