// Package mpi starts and ends a job, and handles what belongs to no
// communicator: settings, signals and other events.
//
// Most programs need only [Run]:
//
//	func main() {
//		mpi.Run(func(ctx context.Context, world *comm.Comm) error {
//			return world.Barrier()
//		})
//	}
//
// A failed job exits with status 1 after an error, 2 after a panic, 3 after a
// hang, and 128+n after signal n.
package mpi

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/native"
)

const runActor = "mpi.Run"

// jobContext is Run's. An event handler's Stop cancels it.
var jobContext, stopJob = context.WithCancelCause(context.Background())

// Run calls [Init], fn and [Finalize], and returns only if all three succeed.
// If fn returns an error, throws, panics or calls runtime.Goexit on any rank,
// that rank prints a report and aborts the job. An event handler's [Stop]
// cancels the context. Collective over the world; MPI_Init_thread and MPI_Finalize.
func Run(fn func(context.Context, *comm.Comm) error, opts ...Option) {
	if err := Init(opts...); err != nil {
		abortUnstarted(err)
	}
	returned := false
	defer func() {
		if !returned {
			abortUnwinding(recover(), runActor)
		}
	}()
	if err := fn(jobContext, World()); err != nil {
		if cause := context.Cause(jobContext); errors.Is(err, context.Canceled) && cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", err, cause)
		}
		abortWith(abort.StatusError, err, []uintptr{reflect.ValueOf(fn).Pointer() + 1}, runActor)
	}
	if err := finalize(); err != nil && !errors.Is(err, errhandler.ErrNotRunning) {
		abortWith(abort.StatusError, err, abort.Stack(), runActor)
	}
	returned = true
}

// Abort prints cause and the caller's stack, and ends every rank. A status
// outside 1..255 becomes 1. It never returns. Local; MPI_Abort.
func Abort(status int, cause error) {
	if cause == nil {
		cause = errors.New("aborted with no cause given")
	}
	abortWith(status, cause, abort.Stack(), "mpi.Abort")
}

// abortWith prefers the stack of the failed call in err to the given one.
func abortWith(status int, err error, stack []uintptr, actor string) {
	end, text := abort.Job, err.Error()
	var failure *errhandler.Error
	if errors.As(err, &failure) {
		if failure.Ranks != nil {
			end = abort.Together
		}
		if failure.Stack != nil {
			stack = failure.Stack
		}
		if bare := *failure; failure.Error() == text {
			bare.Stack = nil
			text = bare.Error()
		}
	}
	end(status, abort.Report(text, stack), actor)
}

// abortUnwinding takes what recover returned in a goroutine that is ending early.
func abortUnwinding(value any, actor string) {
	switch value := value.(type) {
	case nil:
		abort.Job(abort.StatusError, abort.Report("runtime.Goexit ended the function early", abort.Stack()), actor)
	case abort.Thrown:
		abortWith(abort.StatusError, value.Err, abort.Stack(), actor)
	default:
		abort.Job(abort.StatusPanic, abort.PanicReport("", value), actor)
	}
}

// abortUnstarted starts MPI if it can, because a plain exit leaves the job's
// status to chance.
func abortUnstarted(err error) {
	runtime.LockOSThread()
	if checkBuild() == nil && !native.Finalized() && (native.Initialized() || native.Init() == nil) {
		abort.Arm(native.Abort)
	}
	if abort.Rank() != 0 {
		time.Sleep(time.Second) // Rank 0 most likely has the same to say.
	}
	abortWith(abort.StatusError, err, abort.Stack(), runActor)
}
