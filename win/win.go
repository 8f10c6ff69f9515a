// Package win has windows: memory that other ranks read and write without its
// owner taking part.
//
// An access needs an epoch: between two fences, or under a lock. It completes at
// the next Fence, Unlock or Flush, and until then its buffer belongs to the
// library. Range, element type and epoch are checked before the library sees them.
package win

import (
	"cmp"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
)

// Win is a window. It starts with the default handler, and does not inherit its
// communicator's. It is safe for concurrent use.
type Win struct {
	common core.Object[*Win]

	element native.Type
	// parts describes each rank's memory. An adopted window knows only own, which is this rank's.
	parts    parts
	own      native.Memory
	isShared bool
	// atFence is what this rank's elements held at the last Fence, under check=strict.
	atFence []byte
	// memory pins the slice that the window was created over.
	memory *pin.Pin
	epochs epochs
}

var family = core.NewFamily[*Win](native.KindWin, errhandler.Fatal, (*Win).object)

var (
	opFree    = call.Define("Free", call.Closes)
	opFortran = call.Define("Fortran", call.Local)
)

func (w *Win) object() *core.Object[*Win] {
	if w == nil {
		return nil
	}
	return &w.common
}

// Name returns the name that reports use. Until SetName, it gives the Go line
// that made the window. Local; MPI_Win_get_name.
func (w *Win) Name() string { return w.object().Name() }

// SetName names the window on this rank. Local; MPI_Win_set_name.
func (w *Win) SetName(name string) error { return w.object().SetName(name) }

// Errhandler returns the handler, which needs no Free. Local; MPI_Win_get_errhandler.
func (w *Win) Errhandler() *errhandler.Handler { return w.object().Errhandler() }

// SetErrhandler attaches h. Local; MPI_Win_set_errhandler.
func (w *Win) SetErrhandler(h *errhandler.Handler) error { return w.object().SetErrhandler(h) }

// CallErrhandler raises err as if a call on w had failed, and returns it. Nil
// does nothing. Local; MPI_Win_call_errhandler.
func (w *Win) CallErrhandler(err error) error { return w.object().CallErrhandler(err) }

// Index returns the integer that [FromIndex] takes. It is never reused. Local; no MPI call.
func (w *Win) Index() f2c.Index { return w.object().Index() }

// FromIndex returns the window at index. One that was freed is ErrFreed. Local; no MPI call.
func FromIndex(index f2c.Index) (*Win, error) { return family.FromIndex(index) }

// Fortran returns the integer by which Fortran and C know the window. Their
// failed calls on it reach its handler. Local; MPI_Win_c2f.
func (w *Win) Fortran() (f2c.Fint, error) {
	fint, err := w.object().Fortran()
	if err != nil || !core.Strict() {
		return fint, err
	}
	return fint, w.object().Do(opFortran.Plain(), func(b *core.Base) error {
		warnIfUnchecked(b)
		w.epochs.Lock()
		defer w.epochs.Unlock()
		return cmp.Or(issueHeldBack(b.Handle, w.epochs.takeHeldBack(everyone)))
	})
}

// FromFortran returns the window that has the given integer. One that foreign
// code made is adopted, and its owner still frees it. Its element type and the
// other ranks' sizes are unknown, so they go unchecked. Local; MPI_Win_f2c.
func FromFortran(fint f2c.Fint) (*Win, error) {
	found, err := family.FromFortran(fint, func(handle native.Handle) (*Win, *core.Object[*Win], error) {
		own, err := native.OwnMemory(handle)
		w := &Win{own: own}
		w.common.Base().Forget = w.unpin
		return w, w.object(), err
	})
	if err == nil {
		warnIfUnchecked(found.common.Base())
	}
	return found, err
}

// Free ends the window, and with it the slices from [Allocate], [AllocateShared]
// and [Shared]. With a lock held or an access incomplete it is ErrRMASync, and
// the window lives on. Collective; MPI_Win_free.
func (w *Win) Free() error {
	return w.object().Free(opFree, func(b *core.Base) error {
		if err := w.epochs.checkClosed(b, "Free"); err != nil {
			return err
		}
		return interruptibleBarrier(b)
	}, func(b *core.Base) error {
		if b.Adopted {
			w.keepPinned() // Its owner may yet complete our accesses.
		} else {
			defer w.unpin()
		}
		return cmp.Or(b.FreeHandle(), b.FreeInternalComm())
	})
}

// interruptibleBarrier lets ulfm.Run interrupt a collective, which the library's own wait on a window would not.
func interruptibleBarrier(b *core.Base) error {
	if b.InternalComm() == 0 || b.Scope == nil {
		return nil
	}
	return native.Barrier(b.InternalComm())
}

func (w *Win) takePins() []*pin.Pin {
	w.epochs.Lock()
	defer w.epochs.Unlock()
	pins := w.epochs.takePins(everyone, []*pin.Pin{w.memory})
	for _, a := range w.epochs.takeHeldBack(everyone) {
		a.use().Release()
	}
	w.memory = nil
	return pins
}

// unpin lets go of all memory, once the library has freed the window.
func (w *Win) unpin() {
	for _, p := range w.takePins() {
		p.Release()
	}
}

func (w *Win) keepPinned() { pin.Keep(w.takePins()...) }
