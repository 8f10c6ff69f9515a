package core

import (
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// Free ends the object. If ready refuses, the object lives on; if release
// fails, it is gone all the same. An adopted object is handed back to its owner,
// and release only has to let go of what is ours.
func (o *Object[T]) Free(op *call.Op, ready, release func(*Base) error) error {
	work := func(b *Base) error { return b.free(ready, release) }
	if op.Role != call.Closes {
		return o.Do(op.Plain(), work)
	}
	if err := o.TryOrGiveUp(op.Plain(), traceback.Panicking(), work); err != nil {
		return o.Fail(op.Name, err)
	}
	return nil
}

func (b *Base) free(ready, release func(*Base) error) error {
	if b.predefined {
		return Refuse(errhandler.ErrComm, "a predefined communicator cannot be freed")
	}
	b.handleLock.Lock()
	b.state.Store(freeing)
	b.handleLock.Unlock()
	var err error
	calls := b.calls.InProgress()
	if len(calls) > 1 {
		err = Refuse(errhandler.ErrBusy, "another goroutine's call on it is in progress: %v", calls)
	} else if ready != nil {
		err = ready(b)
	}
	if err != nil {
		b.state.Store(live)
		return err
	}
	if b.kind == native.KindComm {
		b.submitAccount()
	} else {
		b.Join()
	}
	if b.Adopted {
		b.handBack()
	}
	if b.kind == native.KindComm {
		if b.isInRunningAttempt() {
			b.HoldHandle()
			defer b.listAsKept()
		} else {
			_ = b.FreeInternalComm()
		}
		defer b.Scope.HoldRevocation()()
	}
	current().registry.forgetHandle(b)
	err = release(b)
	b.markFreed()
	return err
}

// FreeHandle frees the native object, unless it has another owner.
func (b *Base) FreeHandle() error {
	if b.Adopted {
		return nil
	}
	return b.kind.Free(b.Handle)
}

func (b *Base) markFreed() {
	b.state.Store(freed)
	b.StopSharing()
	current().registry.remove(b)
	b.object.forget()
}

func (b *Base) handBack() {
	if !b.predefined {
		_ = b.kind.Watch(b.Handle, false)
	}
	_ = b.kind.RestoreHandler(b.Handle, b.ownersHandler)
}
