package core

import (
	"errors"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// cleanups are the calls that programs defer.
var cleanups = []string{"Free", "Close", "Series.Close", "Unlock", "UnlockAll", "Cancel"}

var (
	// ErrAborting is what calls get on a rank that is aborting.
	ErrAborting = ending.MarkSecondary(errors.New("the job is ending"), true)
	// ErrOthersLate ends a wait for which a rank with a failure in hand has no more patience.
	ErrOthersLate = ending.MarkSecondary(errors.New("the other ranks have not joined it"), true)
)

func errAborting() error {
	return &errhandler.Error{Class: errhandler.ErrProcAborted, Err: ErrAborting}
}

// raise calls the handler, unless that would hide a first cause.
func raise[T any](slot *errhandler.Slot[T], object T, failure *errhandler.Error) error {
	inCleanup := slices.Contains(cleanups, failure.Op)
	switch {
	case errors.Is(failure, ErrAborting):
		if !inCleanup && !traceback.Panicking() {
			ending.AwaitAbort()
		}
		return failure
	case errors.Is(failure, ErrOthersLate):
		return failure
	case inCleanup && failure.Err != nil:
		ending.NoteUnwinding(true)
		failure.Err = ending.MarkSecondary(failure.Err, true)
		if slot.Get() == errhandler.Throw && traceback.Panicking() {
			report.Warn("not thrown, since a panic is under way: " + failure.Error())
			return failure
		}
	}
	return slot.Raise(object, failure)
}

// TryOrGiveUp is Try for a collective that a failing function may be in, while
// the other ranks wait for it elsewhere. It gives up once that is proven. With a
// failure in hand it also returns ErrOthersLate after a while, and the work goes
// on, since a panic may yet be recovered.
func (o *Object[T]) TryOrGiveUp(c call.Call, failing bool, work func(*Base) error) error {
	refusal, injected := o.Base().fire(o.Base().faultDue(c.Op()), c.Op())
	if refusal != nil {
		return refusal
	}
	defer EndWhole(o.Base().BeginWhole(c))
	if injected != nil {
		plainWork := work
		work = func(b *Base) error { b.InjectedErr = injected; return plainWork(b) }
	}
	if !isOpen() { // The call is refused, or must stay on this thread.
		defer boundPanic(c.Op().Name)()
		return o.Try(c, work)
	}
	var err error
	done := make(chan struct{})
	go func() { err = o.Try(c, work); close(done) }()
	gaveUp := awaitOrGiveUp(done, failing)
	if gaveUp == nil {
		return err
	}
	overdue := &current().overdue
	overdue.Add(1)
	go func() {
		defer overdue.Add(-1)
		<-done
		if err != nil && !Aborting() {
			RaiseUnattended(func() error { return o.Fail(c.Op().Name, err) })
		}
	}()
	return gaveUp
}

// AwaitOverdue waits for the cleanups that go on without their callers.
func (j *Job) AwaitOverdue() {
	for began := time.Now(); j.overdue.Load() > 0; {
		peer.Pause(began)
	}
}

// RunOrGiveUp is TryOrGiveUp for Finalize, in a panic.
func RunOrGiveUp(work func()) error {
	if config.Serial {
		defer boundPanic("Finalize")()
		work()
		return nil
	}
	done := make(chan struct{})
	go func() { work(); close(done) }()
	return awaitOrGiveUp(done, true)
}

// RunUntilReleased runs the work of a deferred Finalize. If the job's end is reported
// meanwhile, it leaves the work behind. Hang reports know it by its name.
func RunUntilReleased(work func()) (released bool) {
	reported, stop := ending.WaitInDeferredFinalize()
	defer stop()
	done := make(chan struct{})
	go func() { work(); close(done) }()
	select {
	case <-done:
		return false
	case <-reported:
		return true
	}
}

// boundPanic aborts the job if a call that cannot be given up holds up a panic for long.
func boundPanic(op string) (stop func()) {
	if !traceback.Panicking() {
		return func() {}
	}
	text := report.Format("panic, and "+op+" cannot go on", traceback.Stack())
	return ending.AfterRunning(deadline.Patience, func() { ending.Abort(exit.Panic, text, op) })
}

// awaitOrGiveUp waits until done is closed, unless the job is ending or, with a failure in hand, the
// other ranks take too long. Hang reports know it by its name.
func awaitOrGiveUp(done <-chan struct{}, failing bool) error {
	givenUp, stop := ending.WaitInCleanup()
	defer stop()
	late := make(chan struct{})
	if failing {
		patience := deadline.Patience
		if current().overdue.Load() > 0 {
			patience /= 8 // An earlier cleanup has used it up.
		}
		defer ending.AfterRunning(patience, func() { close(late) })()
	}
	select {
	case <-done:
		return nil
	case <-givenUp:
		return errAborting()
	case <-late:
		return &errhandler.Error{Class: errhandler.ErrPending, Err: ErrOthersLate}
	}
}

// RaiseUnattended raises a failure that no caller is left to get.
func RaiseUnattended(fail func() error) {
	var returned error
	if thrown := errhandler.Try(func() error { returned = fail(); return nil }); thrown != nil {
		AbortWith(exit.Error, thrown, nil, "a throw that nobody can catch")
	}
	if returned != nil {
		report.Warn("nobody waited for this failure: " + returned.Error())
	}
}
