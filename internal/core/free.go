package core

import (
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/native"
)

// PanicPatience is how long a deferred collective waits for the other ranks
// before it lets the panic that deferred it go on.
const PanicPatience = time.Second

// Free ends the object. If ready refuses, the object lives on; if release
// fails, it is gone all the same. An adopted object is handed back to its owner,
// and release only has to let go of what is ours.
func (o *Object[T]) Free(op *call.Op, ready, release func(*Base) error) error {
	work := func(b *Base) error { return b.free(ready, release) }
	if op.Role != call.Closes || gate.Load() != 0 || !abort.Panicking() {
		return o.Do(op.Plain(), work)
	}
	result := make(chan error, 1)
	go func() { result <- o.Try(op.Plain(), work) }()
	var err error
	select {
	case err = <-result:
	case <-time.After(PanicPatience):
		err = Refuse(errhandler.ErrPending, "the other ranks have not joined it")
	}
	if err == nil {
		return nil
	}
	return Label(op.Name, o.Name(), err) // A handler would hide the panic.
}

func (b *Base) free(ready, release func(*Base) error) error {
	if b.predefined {
		return Refuse(errhandler.ErrComm, "a predefined communicator cannot be freed")
	}
	b.state.Store(freeing)
	var err error
	if calls := b.calls.InProgress(); len(calls) > 1 {
		err = Refuse(errhandler.ErrBusy, "another goroutine's call on it is in progress: %v", calls)
	} else if ready != nil {
		err = ready(b)
	}
	if err != nil {
		b.state.Store(live)
		return err
	}
	if b.kind == native.KindComm {
		b.closeAccount()
	} else {
		b.Join()
	}
	if b.Adopted {
		b.handBack()
	}
	defer b.Scope.hold()()
	disown(b) // The library may give the handle to another goroutine at once.
	err = release(b)
	b.bury()
	return err
}

// FreeHandle frees the native object, unless it has another owner.
func (b *Base) FreeHandle() error {
	if b.Adopted {
		return nil
	}
	return b.kind.Free(b.Handle)
}

func (b *Base) bury() {
	b.state.Store(freed)
	unregister(b)
	b.object.forget()
}

func (b *Base) handBack() {
	if !b.predefined {
		_ = b.kind.Watch(b.Handle, false)
	}
	_ = b.kind.RestoreHandler(b.Handle, b.ownersHandler)
}
