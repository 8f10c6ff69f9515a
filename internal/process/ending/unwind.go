package ending

import (
	"fmt"
	"os"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
)

// A deferred call cannot see the error that its function is returning. So cleanup
// that fails, or that waits in vain, lets the function return first. This file
// puts off the abort for that long.

// Thrown is the panic value of the Throw handler.
type Thrown struct{ Err error }

func (t Thrown) Error() string { return report.Prefix() + ": uncaught throw: " + t.Err.Error() }

// SecondaryError marks a failure that may only follow from a first cause.
type SecondaryError struct {
	error
	// InCleanup says that the failed call may be a deferred one of that cause.
	InCleanup bool
}

// MarkSecondary marks cause.
func MarkSecondary(cause error, inCleanup bool) error { return &SecondaryError{cause, inCleanup} }

func (e *SecondaryError) Unwrap() error { return e.error }

func printedEarly() string {
	if text := rank.printed.Load(); text != nil {
		return *text
	}
	return ""
}

// Postpone makes the rank Aborting, and returns. Unless a first cause comes
// before, the termination is carried out by CompleteAbort or after deadline.Unwind. One that is not
// Shared is printed now or left with the sentinel, in case the program exits.
func (t Termination) Postpone() {
	rank.Lock()
	first := rank.postponed == nil && !rank.reporting
	if first {
		enterAborting()
		rank.postponed, rank.unwindingUntil = &t, time.Now().Add(deadline.Unwind)
		time.AfterFunc(deadline.Unwind, CompleteAbort)
	}
	rank.Unlock()
	if first && t.mayBeOneOfMany() {
		t.leaveWithSentinel()
	} else if first && !t.Shared {
		PrintPostponed()
	}
}

// PrintPostponed prints the postponed report once, and tells whether there is one.
func PrintPostponed() bool {
	rank.Lock()
	t, reporting := rank.postponed, rank.reporting
	rank.Unlock()
	if t == nil || reporting {
		return false
	}
	t.PrintEarly()
	return true
}

// PrintEarly prints the report ahead of the abort, which then does not repeat it. Only the first call prints.
func (t Termination) PrintEarly() {
	if rank.printed.CompareAndSwap(nil, &t.Report) {
		fmt.Fprint(os.Stderr, t.Report)
	}
}

// CompleteAbort says that no first cause will come from the caller. It returns only
// if the rank is not Aborting.
func CompleteAbort() {
	rank.Lock()
	state, t := rank.state, rank.postponed
	rank.postponed = nil
	if state == Aborting {
		rank.unwindingUntil = time.Time{}
	}
	rank.Unlock()
	if t != nil {
		t.Abort()
	}
	if state == Aborting {
		AwaitAbort()
	}
}

// AwaitAbort parks a goroutine of a rank that is Aborting.
func AwaitAbort() { time.Sleep(1 << 62) }

// NoteUnwinding records whether a function may be about to return a first cause.
func NoteUnwinding(unwinding bool) {
	rank.Lock()
	defer rank.Unlock()
	rank.unwindingUntil = time.Time{}
	if unwinding {
		rank.unwindingUntil = time.Now().Add(deadline.Unwind)
	}
}

// MayReportOwnCause tells whether a shared report should wait for this rank's own.
func MayReportOwnCause() bool {
	rank.Lock()
	defer rank.Unlock()
	return rank.reporting || Held() != nil || time.Now().Before(rank.unwindingUntil)
}

// WaitInCleanup records a wait that may hold up a first cause, until done is
// called. The wait must end when the channel closes; the rank is Aborting then.
func WaitInCleanup() (inVain <-chan struct{}, done func()) {
	rank.cleanupWaits.Add(1)
	return rank.givenUp, func() { rank.cleanupWaits.Add(-1) }
}

// EndCleanupWaits postpones t on a rank that has such waits, and ends them.
func (t Termination) EndCleanupWaits() {
	if rank.cleanupWaits.Load() > 0 {
		t.Postpone()
		rank.giveUp.Do(func() { close(rank.givenUp) })
	}
}
