package grid

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
)

var (
	opsExchange = defineRound("Exchange")
	opStart     = call.Define("Start", call.Local).Driving()
	opWait      = call.Define("Wait", call.Local).Waiting()
)

// Exchange is [Field.Start] and [Field.Wait] in one. It sends one message to each rank that has ghosts of this
// rank's cells, and waits for its neighbours only. All ranks exchange equally often, those with empty blocks too. Collective; MPI_Irecv, MPI_Isend and MPI_Waitall.
func (f *Field[T]) Exchange(ctx context.Context) error {
	op := opsExchange.wait
	if err := f.checkStartable(); err != nil {
		return f.mover.fail(op.Name, err)
	}
	return f.complete(ctx, op, f.begin)
}

// Start begins an exchange of the cells as they are now. Until [Field.Wait] has
// returned, the block can be read and written, and the ghosts that are being filled cannot:
// [Field.At] refuses them, and in Data those that other ranks send have NaN in their
// floats. Ranks may start their fields in any order. Local; MPI_Irecv and MPI_Isend.
func (f *Field[T]) Start() error {
	err := f.checkStartable()
	if err == nil {
		err = core.Observed(opStart, &f.mover.whole, func() error {
			return core.UseMPI(func() error {
				f.begin()
				core.NoteBytes(f.mover.whole.Bytes())
				f.awaited.write(bytesOf(f.Data))
				return nil
			})
		})
	}
	return f.mover.fail(opStart.Name, err)
}

// Wait completes the exchange, if one was started. If ctx ends first, Wait returns the
// context's error and calls no handler, and can be called again. Data must be the slice
// that it was at Start (ErrBuffer). Not collective; MPI_Waitall.
func (f *Field[T]) Wait(ctx context.Context) error {
	err := f.check()
	if err != nil || !f.filling {
		return f.mover.fail(opWait.Name, err)
	}
	if unsafe.SliceData(f.Data) != f.startedData {
		return f.mover.fail(opWait.Name, core.Refuse(errhandler.ErrBuffer, "Data has been replaced since Start; swap it after Wait"))
	}
	return f.complete(ctx, opWait, nil)
}

func (f *Field[T]) checkStartable() error {
	if f.filling {
		return cmp.Or(f.check(), core.Refuse(errhandler.ErrRequest, "the last exchange has not been waited for"))
	}
	return f.check()
}

func (f *Field[T]) begin() {
	data := bytesOf(f.Data)
	f.mover.start(data, data)
	// This is done every time, since Data may be another slice by now, or have been written all over.
	f.unfilled.write(data)
	f.exchanged, f.filling, f.startedData = true, true, unsafe.SliceData(f.Data)
}

func (f *Field[T]) complete(ctx context.Context, op *call.Op, begin func()) error {
	ended, failure := f.mover.await(ctx, op, begin)
	if !f.mover.isOpen() {
		f.filling, f.startedData = false, nil // It would keep a slice alive that the program replaces.
	}
	if ended != nil || failure != nil { // The program may ignore the error, and must then not compute with stale ghosts.
		f.awaited.write(bytesOf(f.Data))
	}
	return cmp.Or(f.mover.fail(op.Name, failure), ended)
}
