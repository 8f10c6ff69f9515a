package core

import (
	"errors"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Family is all objects of the public type T.
type Family[T any] struct {
	kind     native.Kind
	objectOf func(T) *Object[T]
	table    f2c.Table[*Object[T]]
	fallback errhandler.Slot[T]
	adopting sync.Mutex
}

// kinds is indexed by native.Kind.
var kinds = [...]struct {
	noun    string
	invalid errhandler.Class
	family  interface{ raise(*errhandler.Error) }
}{
	native.KindComm: {"communicator", errhandler.ErrComm, nil},
	native.KindWin:  {"window", errhandler.ErrWin, nil},
	native.KindFile: {"file", errhandler.ErrFile, nil},
}

// NewFamily defines the family of a kind. Call it from a package-level variable.
func NewFamily[T any](kind native.Kind, fallback *errhandler.Handler, objectOf func(T) *Object[T]) *Family[T] {
	f := &Family[T]{kind: kind, objectOf: objectOf}
	_ = f.fallback.Set(fallback)
	kinds[kind].family = f
	return f
}

// FamilyOf returns the family of T.
func FamilyOf[T any]() *Family[T] {
	for i := range kinds {
		if f, ok := kinds[i].family.(*Family[T]); ok {
			return f
		}
	}
	panic("mpiguard: no family of objects has this type")
}

// ObjectOf returns the shared part of a communicator, window or file, or nil for nil.
func ObjectOf[T any](public T) *Object[T] { return FamilyOf[T]().objectOf(public) }

// Default returns the handler of errors that have no object.
func (f *Family[T]) Default() *errhandler.Handler { return f.fallback.Get() }

// SetDefault replaces it. It returns its refusal without raising it.
func (f *Family[T]) SetDefault(h *errhandler.Handler) error { return f.fallback.Set(h) }

// Fail raises a failure that has no object on the default handler. Nil stays nil.
func (f *Family[T]) Fail(op, object string, err error) error {
	if err == nil {
		return nil
	}
	var none T
	return raise(&f.fallback, none, CallError(op, object, err))
}

func (f *Family[T]) raise(failure *errhandler.Error) { _ = f.Fail(failure.Op, failure.Object, failure) }

func (f *Family[T]) classify(err error) error {
	if errors.Is(err, errNoObject) {
		return Refuse(kinds[f.kind].invalid, "%v", err)
	}
	return err
}

// FromIndex returns the object at index.
func (f *Family[T]) FromIndex(index f2c.Index) (T, error) {
	o, err := f.table.Get(index)
	switch {
	case !Running():
		err = notRunning()
	case errors.Is(err, f2c.ErrStale):
		err = Refuse(errhandler.ErrFreed, "%w", err)
	case err != nil:
		err = Refuse(kinds[f.kind].invalid, "%w", err)
	default:
		return o.self, nil
	}
	var none T
	return none, f.Fail("FromIndex", "", err)
}

// FromFortran returns the object that has the library's integer. For one that
// is new to us, adopt makes the Go object.
func (f *Family[T]) FromFortran(fint f2c.Fint, adopt func(native.Handle) (T, *Object[T], error)) (T, error) {
	var found T
	err := UseMPI(func() error {
		f.adopting.Lock()
		defer f.adopting.Unlock()
		handle := f.kind.FromFortran(fint)
		if handle == 0 {
			return f.noSuchInteger(fint)
		}
		if b := lookup(f.kind, handle); b != nil {
			found = OwnerOf[T](b)
			return nil
		}
		id, err := group.Describe(f.kind, handle)
		switch {
		case errors.Is(err, errhandler.ErrUnsupportedOperation):
			return Refuse(errhandler.ErrUnsupportedOperation, "%d is an intercommunicator", fint)
		case err != nil:
			return f.noSuchInteger(fint)
		}
		self, o, err := adopt(handle)
		if err == nil {
			err = o.Adopt(self, id, false)
		}
		if err == nil {
			found = self
		}
		return err
	})
	return found, f.Fail("FromFortran", "", err)
}

func (f *Family[T]) noSuchInteger(fint f2c.Fint) error {
	return Refuse(kinds[f.kind].invalid, "%d is not the integer of a %s", fint, kinds[f.kind].noun)
}

// Adopt opens an object that foreign code made. It gets the default handler,
// but unless override is set an owner that asked for MPI_ERRORS_RETURN keeps it.
func (o *Object[T]) Adopt(self T, id group.Identity, override bool) error {
	family := FamilyOf[T]()
	theirs, returns, err := family.kind.Handler(id.Handle)
	if err != nil {
		return err
	}
	h := family.Default()
	if returns && !override {
		h = errhandler.Return
	}
	id.Adopted, o.base.ownersHandler = true, theirs
	return o.Open(self, id, "FromFortran", family.kind.Name(id.Handle), h)
}
