package core

import (
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// foreignFailed runs inside a foreign call. Unwinding through the library would
// wedge it, so a handler that does not return ends the job.
func foreignFailed(kind native.Kind, handle native.Handle, failure *errhandler.Error) {
	gate.Add(gateHandler)
	failure.Op = "a foreign call"
	returned := false
	defer func() {
		if returned {
			gate.Add(^uint32(gateHandler - 1))
			return
		}
		text := report.Format(failure.Error(), traceback.Stack())
		if value := recover(); value != nil {
			if _, thrown := value.(ending.Thrown); !thrown {
				text = report.Panic(" in the handler of "+failure.Error(), value)
			}
		}
		ending.Abort(exit.Error, text, "a handler that cannot unwind a foreign call")
	}()

	b, world := lookup(kind, handle), lookup(native.KindComm, native.World())
	switch {
	case kind == native.KindComm && interruptsAttempt(handle, b, failure):
	case b != nil:
		failure.Object = b.Name()
		b.object.raise(failure)
	case kind == native.KindFile:
		kinds[kind].family.raise(failure)
	// Foreign code made this communicator from one of ours, and it inherited the trampoline.
	case world != nil && world.object.handler() != errhandler.Return:
		world.object.raise(failure)
	default:
		_ = new(errhandler.Slot[native.Handle]).Raise(handle, failure)
	}
	returned = true
}

func foreignFreed(kind native.Kind, handle native.Handle) {
	if kind == native.KindComm && handle == native.Self() {
		config.OwnerFinalizes()
		return
	}
	b := lookup(kind, handle)
	if b == nil {
		return
	}
	current().registry.forgetHandle(b)
	b.markFreed()
	if b.Forget != nil {
		b.Forget()
	}
	current().noteFreedByOwner(b)
}

// noteFreedByOwner keeps for later what cannot be done inside the library.
func (j *Job) noteFreedByOwner(b *Base) {
	internalComm := native.Handle(b.internalComm.Swap(0))
	if b.audited() && !b.Agreed() {
		b.CloseAdopted(j.auditor)
	}
	j.freedByOwner.Lock()
	defer j.freedByOwner.Unlock()
	if internalComm != 0 {
		j.freedByOwner.internalComms = append(j.freedByOwner.internalComms, internalComm)
	}
	if b.tallied() {
		j.freedByOwner.objects = append(j.freedByOwner.objects, b)
	}
}

// freeLeftInternalComms frees those that noteFreedByOwner has kept.
func (j *Job) freeLeftInternalComms() {
	j.freedByOwner.Lock()
	left := j.freedByOwner.internalComms
	j.freedByOwner.internalComms = nil
	j.freedByOwner.Unlock()
	for _, internalComm := range left {
		Discard(internalComm)
	}
}
