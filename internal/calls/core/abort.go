package core

import (
	"errors"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/causes"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// AbortWith ends the job because of err. It prefers the stack of the failed call in err to the given one.
func AbortWith(cause exit.Cause, err error, stack []uintptr, actor string) {
	text := err.Error()
	var failure *errhandler.Error
	if errors.As(err, &failure) {
		if failure.Stack != nil && (causes.IsSecondary(err) || !causes.IsSecondary(failure)) {
			stack = failure.Stack
		}
		if failure.Error() == text {
			bare := *failure
			bare.Stack = nil
			text = bare.Error()
		}
	} else if wait, at := explainCutShort(err); at != nil {
		text, stack = text+wait, at
	}
	shared := causes.IsAgreed(err)
	ending.NoteUnwinding(!shared) // A roll call must find a cause of this rank's own at every moment, also before its report has begun.
	ending.Termination{Cause: cause, Report: report.Format(text, stack), Actor: actor, Shared: shared}.Abort()
}

// HandleReturn takes what a user's function has returned. On a rank that is aborting
// it never returns, and reports err if that is the first cause.
func HandleReturn(err error, stack []uintptr, actor string) {
	if err != nil && Aborting() && !causes.IsSecondary(err) {
		AbortWith(exit.Error, err, stack, actor)
	}
	ending.CompleteAbort()
}
