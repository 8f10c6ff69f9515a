package core

import (
	"errors"
	"strings"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

var (
	opSetName        = call.Define("SetName", call.Local)
	opSetErrhandler  = call.Define("SetErrhandler", call.Local)
	opCallErrhandler = call.Define("CallErrhandler", call.Local)
	opFortran        = call.Define("Fortran", call.Local)
)

// Object is the shared part of the public type T. Its methods accept a nil or
// zero Object, whose errors go to the default handler.
type Object[T any] struct {
	base Base
	self T
	slot errhandler.Slot[T]
	// attaching keeps the slot and the native handler in step.
	attaching sync.Mutex
}

func (o *Object[T]) initialized() bool { return o != nil && o.base.state.Load() != uninitialized }

// Base returns the untyped part, or nil.
func (o *Object[T]) Base() *Base {
	if o == nil {
		return nil
	}
	return &o.base
}

// Place returns this process's rank in the object, and its size. Both outlive the object.
func (o *Object[T]) Place(op *call.Op) (rank, size int) {
	if !o.initialized() {
		_ = o.Do(op.Plain(), func(*Base) error { return nil })
		return native.Undefined, 0
	}
	return o.base.Rank, o.base.Size
}

// Name returns the object's name.
func (o *Object[T]) Name() string {
	if o == nil {
		return ""
	}
	return o.base.Name()
}

// SetName renames the object, in the library too.
func (o *Object[T]) SetName(name string) error {
	return o.Do(opSetName.Plain(), func(b *Base) error {
		if strings.ContainsRune(name, 0) {
			return Refuse(errhandler.ErrArg, "the name %q holds a NUL byte", name)
		}
		b.name.Store(&name)
		b.Recorded.Store(0)
		return b.kind.SetName(b.Handle, name)
	})
}

// Errhandler returns the handler that the object's errors go to.
func (o *Object[T]) Errhandler() *errhandler.Handler {
	if !o.initialized() {
		return FamilyOf[T]().Default()
	}
	return o.slot.Get()
}

// SetErrhandler attaches h.
func (o *Object[T]) SetErrhandler(h *errhandler.Handler) error {
	return o.Do(opSetErrhandler.Plain(), func(*Base) error { return o.attach(h) })
}

func (o *Object[T]) attach(h *errhandler.Handler) error {
	o.attaching.Lock()
	defer o.attaching.Unlock()
	if err := o.slot.Set(h); err != nil {
		return err
	}
	return o.base.kind.SetHandler(o.base.Handle, h == errhandler.Return)
}

// CallErrhandler raises a user's error. One that already names its call keeps it.
func (o *Object[T]) CallErrhandler(cause error) error {
	if err := o.Do(opCallErrhandler.Plain(), func(*Base) error { return nil }); err != nil || cause == nil {
		return err
	}
	given, ok := cause.(*errhandler.Error) //nolint:errorlint // A wrapper's text must be kept.
	if ok && given.Op != "" {
		return o.slot.Raise(o.self, given)
	}
	return o.Fail(opCallErrhandler.Name, cause)
}

// Index returns the object's index, or -1 if it never had one.
func (o *Object[T]) Index() f2c.Index {
	if !o.initialized() {
		return -1
	}
	return o.base.index
}

// Fortran returns the library's integer for the object, which is shared from then on.
func (o *Object[T]) Fortran() (f2c.Fint, error) {
	var fint f2c.Fint
	err := o.Do(opFortran.Plain(), func(b *Base) error {
		fint = b.kind.Fortran(b.Handle)
		if b.shared.Swap(true) || b.predefined {
			return nil
		}
		return b.kind.Watch(b.Handle, true)
	})
	return fint, err
}

// Reserve names a predefined object before Init.
func (o *Object[T]) Reserve(self T, name string) {
	o.self, o.base.predefined = self, true
	o.base.name.Store(&name)
}

// Open brings the object to life. Unless it is reserved, it gets the given
// name, or else one from the op and the Go line that made it.
func (o *Object[T]) Open(self T, id group.Identity, op, name string, h *errhandler.Handler) error {
	family, b := FamilyOf[T](), &o.base
	id.FindPeers()
	b.Identity, b.kind, b.object = id, family.kind, o
	if !b.predefined {
		o.self, b.made = self, traceback.Caller(traceback.Stack())
		if name == "" {
			name = op + " at " + b.made.Place
		}
		b.name.Store(&name)
	}
	b.shared.Store(id.Adopted)
	err := o.attach(h)
	if id.Adopted && !b.predefined {
		err = errors.Join(err, b.kind.Watch(b.Handle, true))
	}
	if err != nil {
		o.slot.Release()
		return err
	}
	b.showToWrappers()
	b.index = family.table.Add(o)
	b.state.Store(live)
	current().registry.add(b)
	return nil
}

func (o *Object[T]) raise(failure *errhandler.Error) { _ = o.slot.Raise(o.self, failure) }

func (o *Object[T]) handler() *errhandler.Handler { return o.slot.Get() }

func (o *Object[T]) forget() {
	_, _ = FamilyOf[T]().table.Remove(o.base.index)
	o.slot.Release()
}
