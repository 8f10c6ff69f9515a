package errhandler

import (
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// The predefined handlers, at indices 0 to 3. They fit every kind of object.
var (
	// Null stands for no handler, and cannot be attached.
	Null *Handler = register(&Handler{name: "MPI_ERRHANDLER_NULL"})
	// Fatal prints a report and aborts the job with status 1. A failed Free, Close,
	// Unlock or Cancel returns first, since it may be deferred by an earlier error.
	Fatal *Handler = register(&Handler{name: "MPI_ERRORS_ARE_FATAL"})
	// Return does nothing, so the call returns its error.
	Return *Handler = register(&Handler{name: "MPI_ERRORS_RETURN"})
	// Throw panics with a value that [Try] and mpi.Run recover.
	Throw *Handler = register(&Handler{name: "MPI_ERRORS_THROW_EXCEPTIONS"})
)

// Try runs fn and returns its error, or the error that [Throw] threw inside it.
// Other panics pass through. Local; no MPI call.
func Try(fn func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case ending.Thrown:
			err = value.Err
		default:
			panic(value)
		}
	}()
	return fn()
}

// abortJob is the handler Fatal. After a failed cleanup it returns, so that the function which deferred that can report its own error first.
func abortJob(failure Error) {
	if failure.Code != 0 && failure.Class == ErrOther {
		time.Sleep(deadline.News) // A rank whose exit has caused the library's failure is then named first.
	}
	stack := failure.Stack
	failure.Stack = nil // The frames follow on lines of their own.
	abort := ending.Termination{Cause: exit.Error, Report: report.Format(failure.Error(), stack), Actor: `handler "fatal"`, Shared: failure.Ranks != nil}
	if secondary, ok := failure.Err.(*ending.SecondaryError); ok && secondary.InCleanup { //nolint:errorlint // Only the failed call itself counts.
		abort.Postpone()
	} else {
		abort.Abort()
	}
}
