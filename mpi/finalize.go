package mpi

import (
	"errors"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/calls/leak"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

const finalizeActor = "mpi.Finalize"

// OnFinalize registers work for the start of [Finalize], while MPI still runs.
// The newest runs first. An error from it aborts the job. Local; no MPI call.
func OnFinalize(fn func() error) {
	process.Lock()
	defer process.Unlock()
	if fn != nil {
		process.hooks = append(process.hooks, fn)
	}
}

// Finalize waits for all ranks, compares their collectives, lists what was
// leaked, and ends MPI, unless other code started it. If it is deferred and the
// rank panics, it aborts the job instead of waiting. If it is deferred by a function
// other than main, and the other ranks can never join it, it returns ErrProcAborted,
// so that the function can still return its own error before the job ends. It returns
// its error without calling a handler: ErrBusy while another goroutine is in a call.
// Collective over the world; MPI_Finalize.
func Finalize() error {
	if value := recover(); value != nil {
		abortUnwinding(value, finalizeActor)
	}
	if traceback.Panicking() && process.inRun.Load() {
		return nil // Run either reports the panic or finalizes.
	}
	// As cleanup, it lets its function return the first cause.
	if core.Aborting() && !traceback.Panicking() && ending.PrintPostponed() {
		return errFinalizeAborted()
	}
	var stack caller.Deep
	caller.ReadDeep(&stack)
	deferrer := caller.Deferrer(&stack)
	return finalization{deferred: deferrer != "" && deferrer != "main.main" && !process.inRun.Load()}.run()
}

func finalizeError(err error) error { return core.CallError("Finalize", "", err) }

func errFinalizeAborted() error {
	return finalizeError(core.Refuse(errhandler.ErrProcAborted, "%w", core.ErrAborting))
}

// finalizeForOwner runs at the start of an MPI_Finalize that foreign code has called.
func finalizeForOwner() {
	err := finalization{forOwner: true}.run()
	if errors.Is(err, errhandler.ErrBusy) {
		core.AbortWith(exit.Error, err, traceback.Stack(), "a foreign MPI_Finalize")
	}
}

// opFinalize is for the profile, since a rank that has finished early waits there. A report tells its last call before that.
var opFinalize = call.Define("Finalize", call.Collective).WithoutListing()

func (f finalization) run() error {
	if ending.InHook() {
		return finalizeError(core.Refuse(errhandler.ErrBusy, "it would wait for the handler or hook that called it"))
	}
	process.finalizing.Lock()
	defer process.finalizing.Unlock()
	process.Lock()
	f.job, f.panicking = process.job, traceback.Panicking()
	process.Unlock()
	if f.job == nil || ending.Current() == ending.Ended {
		return finalizeError(core.Refuse(errhandler.ErrNotRunning, "it was never started, or is finalized already"))
	}
	if f.panicking && core.Aborting() {
		panic(errPanicInFinalize)
	}
	if err := inject.FireIfDue(inject.Finalize); err != nil {
		return finalizeError(err)
	}
	ending.Enter(ending.Finishing)
	if err := f.endOwnWork(); err != nil {
		ending.Enter(ending.Running)
		return finalizeError(err)
	}
	stack := traceback.Stack()
	ticket := core.ObjectOf(world).Base().BeginWhole(opFinalize.Plain())
	if !f.deferred || f.panicking || f.poller == nil {
		f.finishTogether(stack)
	} else if core.RunUntilReleased(func() { f.finishTogether(stack) }) {
		return errFinalizeAborted()
	}
	core.EndWhole(ticket)
	f.tearDown()
	ending.Enter(ending.Ended)
	return nil
}

// finishTogether takes the steps in which the other ranks count on this one, so a failure ends the job.
func (f finalization) finishTogether(stack []uintptr) {
	for _, step := range []func() error{f.runFinalCallbacks, f.awaitAllRanks, f.checkDeaths, f.calls.FinishBackground, f.warnOfIdleFaults, f.closeObjects} {
		if err := step(); err != nil {
			core.AbortWith(exit.Error, finalizeError(err), stack, finalizeActor)
		}
		ending.CompleteAbort()
	}
}

// finalization is one call of Finalize.
type finalization struct {
	*job
	// forOwner says that it runs at the start of a foreign MPI_Finalize.
	forOwner bool
	// deferred says that a function has deferred the call, and may be returning an error.
	deferred bool
	// panicking says that a panic has deferred the call. Go does not tell whether it was recovered.
	panicking bool
}

// errPanicInFinalize is the value of a second panic, by which Finalize gets out of the way of the first.
// Only Go's runtime can print the first one's value, or knows whether it was recovered.
var errPanicInFinalize = errors.New("mpiguard: Finalize was deferred by this panic, and would wait for the other ranks")

// await runs work, which waits for the other ranks. A panic gets out of that wait by a second one.
func (f finalization) await(work func()) {
	if !f.panicking {
		work()
		return
	}
	if core.RunOrGiveUp(work) != nil {
		panic(errPanicInFinalize)
	}
}

// endOwnWork runs the hooks, and waits for this rank's other calls. If it fails, the job goes on.
func (f finalization) endOwnWork() error {
	if f.panicking {
		text := report.Format("panic, and Finalize cannot go on", traceback.Stack())
		defer ending.AfterRunning(deadline.Patience+deadline.Unwind, func() { ending.Abort(exit.Panic, text, finalizeActor) })()
	}
	f.poller.PollFaster()
	f.await(f.calls.AwaitOverdue)
	ending.RunAsHook(func() {
		for hook := nextHook(); hook != nil; hook = nextHook() {
			if err := hook(); err != nil {
				core.AbortWith(exit.Error, core.CallError("OnFinalize", "", err), traceback.Stack(), finalizeActor)
			}
		}
	})
	f.events.AwaitOwn() // A Stop that is on its way gives the context its cause.
	f.cancel(nil)
	return f.calls.Drain()
}

func nextHook() func() error {
	process.Lock()
	defer process.Unlock()
	last := len(process.hooks) - 1
	if last < 0 {
		return nil
	}
	hook := process.hooks[last]
	process.hooks = process.hooks[:last]
	return hook
}

// awaitAllRanks waits until every rank is here and has handled every event.
func (f finalization) awaitAllRanks() (err error) {
	if f.hasOthers && f.panicking {
		panic(errPanicInFinalize)
	}
	f.watchdog.Finish(f.forOwner)
	f.await(func() {
		// A handler may answer a notice with another, so vote until none is new.
		for before, calm := ^uint64(0), false; !calm && err == nil; {
			sent := f.events.AwaitIdle()
			calm, err = f.vote(sent == before)
			before = sent
		}
	})
	return err
}

func (f finalization) checkDeaths() error {
	switch {
	case !native.ULFM():
	case f.Peers:
		return f.events.CheckDeaths(f.private)
	default:
		f.events.CheckDeathsAlone()
	}
	return nil
}

// closeObjects ends the objects. Its vote is the last moment at which a rank can keep the others from ending well.
func (f finalization) closeObjects() (err error) {
	f.leaks.EndRequests()
	ending.TearDownThrough(ending.StopWatchdog)
	f.poller.Close()
	if err := f.calls.CloseGate(); err != nil {
		return err
	}
	if err := f.calls.CloseAccounts(); err != nil {
		return err
	}
	f.leaks.Report()
	f.calls.HandBack()
	leak.FreeWindows()
	ending.CompleteAbort()
	f.endsEverywhere, err = f.vote(!f.adopted || f.forOwner)
	return err
}

func (f finalization) tearDown() {
	if f.panicking {
		ending.At(ending.ReleaseCrashes, nil) // The panic's report needs the watch.
	}
	if f.forOwner { // MPI_Finalize is running already.
		ending.At(ending.UnwatchSelf, nil)
		ending.At(ending.FinalizeLibrary, nil)
	}
	defer f.watchEnd()()
	ending.TearDown()
}

// vote tells whether all ranks say yes.
func (j *job) vote(yes bool) (bool, error) {
	if !j.Peers {
		return yes, nil
	}
	return peer.Vote(j.private, yes)
}
