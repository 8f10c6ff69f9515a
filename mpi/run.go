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
	"github.com/mpiguard/mpiguard/internal/calls/causes"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

const runActor = "mpi.Run"

// Run calls [Init], fn and [Finalize], and returns only if all three succeed.
// If fn returns an error, throws, panics or calls runtime.Goexit on any rank,
// that rank prints a report and aborts the job. The context ends at an event
// handler's [Stop], or after the [OnFinalize] hooks. Collective over the world; MPI_Init_thread and MPI_Finalize.
func Run(fn func(context.Context, *comm.Comm) error, opts ...Option) {
	j, err := initJob(opts)
	if err != nil {
		abortUnstarted(err)
	}
	returned := false
	defer func() {
		if !returned {
			abortUnwinding(recover(), runActor)
		}
	}()
	process.inRun.Store(true)
	err = fn(j.ctx, World())
	process.inRun.Store(false)
	cause := context.Cause(j.ctx)
	if errors.Is(err, context.Canceled) && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	start := []uintptr{reflect.ValueOf(fn).Pointer() + 1}
	core.HandleReturn(err, start, runActor)
	if err != nil {
		core.AbortWith(exit.Error, err, start, runActor)
	}
	err = finalization{}.run()
	if err != nil && !errors.Is(err, errhandler.ErrNotRunning) {
		core.AbortWith(exit.Error, err, traceback.Stack(), runActor)
	}
	returned = true
}

// Abort prints cause and the caller's stack, and ends every rank. A status
// outside 1..255 becomes 1. It never returns. Local; MPI_Abort.
func Abort(status int, cause error) {
	if cause == nil {
		cause = errors.New("aborted with no cause given")
	}
	if core.Aborting() && causes.IsSecondary(cause) {
		ending.CompleteAbort() // The first cause is being reported already.
	}
	core.AbortWith(exit.ByError.WithStatus(status), cause, traceback.Stack(), "mpi.Abort")
}

// abortUnwinding takes what recover returned in a goroutine that is ending early.
func abortUnwinding(value any, actor string) {
	switch value := value.(type) {
	case nil:
		ending.Abort(exit.Error, report.Format("runtime.Goexit ended the function early", traceback.Stack()), actor)
	case ending.Thrown:
		core.AbortWith(exit.Error, value.Err, traceback.Stack(), actor)
	default:
		ending.Abort(exit.Panic, report.Panic("", value), actor)
	}
}

// abortUnstarted starts MPI if it can, because a plain exit leaves the job's
// status to chance.
func abortUnstarted(err error) {
	runtime.LockOSThread()
	if checkBuild() == nil && !native.Finalized() && (native.Initialized() || native.Init() == nil) {
		_ = joinLauncher()
		ending.SetAbortFuncs(ending.AbortFuncs{EndJob: launcher.EndJob})
	}
	if whoami.Rank() != peerlist.Peers().First() {
		time.Sleep(deadline.Unwind) // The first rank most likely has the same to say.
	}
	core.AbortWith(exit.Error, err, traceback.Stack(), runActor)
}
