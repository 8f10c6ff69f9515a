package errhandler

import "github.com/mpiguard/mpiguard/internal/abort"

// The predefined handlers, at indices 0 to 3. They fit every kind of object.
var (
	// Null stands for no handler, and cannot be attached.
	Null *Handler = register(&Handler{name: "MPI_ERRHANDLER_NULL"})
	// Fatal prints a report and aborts the job with status 1.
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
		case abort.Thrown:
			err = value.Err
		default:
			panic(value)
		}
	}()
	return fn()
}

func abortJob(failure Error) {
	stack := failure.Stack
	failure.Stack = nil // The frames follow on lines of their own.
	end := abort.Job
	if failure.Ranks != nil {
		end = abort.Together
	}
	end(abort.StatusError, abort.Report(failure.Error(), stack), `handler "fatal"`)
}
