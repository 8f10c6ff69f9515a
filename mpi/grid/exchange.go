package grid

import (
	"context"
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/inject"
)

var opExchange = call.Define("Exchange", call.Local)

// Exchange is [Field.Start] and [Field.Wait] in one. Collective over neighbours; MPI_Startall and MPI_Waitall.
func (f *Field[T]) Exchange(ctx context.Context) error {
	if inject.Armed() { // The setting inject can name it.
		if err := objectOf(f.grid.comm).Do(opExchange.Plain(), func(*core.Base) error { return nil }); err != nil {
			return err
		}
	}
	if err := f.begin(opExchange.Name); err != nil {
		return err
	}
	err := f.Wait(ctx)
	if err != nil { // A context's error passes the handler by, so it is easily dropped.
		f.nan.write(f.Data, f.awaited)
	}
	return err
}

// Start begins an exchange of the cells as they are now. Until [Field.Wait] has
// returned, the block can be read and written, and the ghosts that are being filled cannot:
// [Field.At] refuses them, and in Data those that other ranks send have NaN in their
// floats. Ranks may start their fields in any order. Local; MPI_Startall.
func (f *Field[T]) Start() error {
	if err := f.begin("Start"); err != nil {
		return err
	}
	f.nan.write(f.Data, f.awaited)
	return nil
}

func (f *Field[T]) begin(op string) error {
	if err := f.check(op); err != nil {
		return err
	}
	if f.started {
		return f.refuse(op, errhandler.ErrRequest, "the last exchange has not been waited for")
	}
	for i := range f.outgoing {
		p := &f.outgoing[i]
		copyBox(p.buf, &p.packed, f.Data, &p.cells)
	}
	if err := f.batch.Start(); err != nil {
		return err
	}
	for i := range f.wraps {
		copyBox(f.Data, &f.wraps[i].ghosts, f.Data, &f.wraps[i].owned)
	}
	// This is done every time, since Data may be another slice by now, or have been written all over.
	f.nan.write(f.Data, f.unfilled)
	f.exchanged, f.started, f.startedData = true, true, &f.Data[0]
	return nil
}

// Wait completes the exchange, if one was started. If ctx ends first, Wait returns the
// context's error and calls no handler, and can be called again. Data must be the slice
// that it was at Start (ErrBuffer). Not collective; MPI_Waitall.
func (f *Field[T]) Wait(ctx context.Context) error {
	if err := f.check("Wait"); err != nil || !f.started {
		return err
	}
	if &f.Data[0] != f.startedData {
		return f.refuse("Wait", errhandler.ErrBuffer, "Data has been replaced since Start; swap it after Wait")
	}
	f.started = false // A handler may throw.
	if err := f.batch.Wait(ctx); err != nil {
		f.started = ctx == nil || ctx.Err() != nil && errors.Is(err, ctx.Err())
		return err
	}
	for i := range f.incoming {
		p := &f.incoming[i]
		copyBox(f.Data, &p.cells, p.buf, &p.packed)
	}
	f.startedData = nil // It would keep a slice alive that the program replaces.
	return nil
}

func (f *Field[T]) check(op string) error {
	switch {
	case f.batch == nil:
		return f.refuse(op, errhandler.ErrFreed, "the field was freed earlier")
	case len(f.Data) != f.cells:
		return f.refuse(op, errhandler.ErrCount, fmt.Sprintf("Data has %d elements in place of %d", len(f.Data), f.cells))
	}
	if h := f.grid.comm.Errhandler(); h != f.line.Errhandler() {
		return f.line.SetErrhandler(h)
	}
	return nil
}

func (f *Field[T]) refuse(op string, class errhandler.Class, cause string) error {
	return objectOf(f.grid.comm).Fail(op, core.Refuse(class, "%s", cause))
}
