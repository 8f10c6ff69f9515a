package mpi

import (
	"errors"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/watchdog"
)

const finalizeActor = "mpi.Finalize"

// OnFinalize registers work for the start of [Finalize], while MPI still runs.
// The newest runs first. An error from it aborts the job. Local; no MPI call.
func OnFinalize(fn func() error) {
	life.Lock()
	defer life.Unlock()
	if fn != nil {
		life.hooks = append(life.hooks, fn)
	}
}

// Finalize waits for all ranks, compares their collectives, lists what was
// leaked, and ends MPI, unless other code started it. If it is deferred and the
// rank panics, it aborts the job instead of waiting. It returns its error without
// calling a handler: ErrBusy while another goroutine is in a call. Collective
// over the world; MPI_Finalize.
func Finalize() error {
	if value := recover(); value != nil {
		abortUnwinding(value, finalizeActor)
	}
	if abort.Panicking() && abort.Inside("mpi.Run") > 0 {
		return nil // Run either reports the panic or finalizes.
	}
	return finalize()
}

func finalizeForOwner() {
	if err := finalize(); errors.Is(err, errhandler.ErrBusy) {
		abortWith(abort.StatusError, err, abort.Stack(), "a foreign MPI_Finalize")
	}
}

func inOwnersFinalize() bool { return abort.Inside("mpi.finalizeForOwner") > 0 }

func finalize() error {
	j, err := beginEnding()
	if err == nil {
		ended := false
		defer func() { finishEnding(ended) }()
		err = j.finish()
		ended = err == nil
	}
	if err != nil {
		return core.Label("Finalize", "", err)
	}
	return nil
}

func beginEnding() (*job, error) {
	if event.InHandler() || abort.Inside("mpi.finalize") > 1 {
		return nil, core.Refuse(errhandler.ErrBusy, "it would wait for the handler or hook that called it")
	}
	life.Lock()
	defer life.Unlock()
	for life.ending != nil {
		other := life.ending
		life.Unlock()
		<-other
		life.Lock()
	}
	if life.job == nil || life.ended {
		return nil, core.Refuse(errhandler.ErrNotRunning, "it was never started, or is finalized already")
	}
	life.ending = make(chan struct{})
	return life.job, nil
}

func finishEnding(ended bool) {
	life.Lock()
	defer life.Unlock()
	close(life.ending)
	life.ending, life.ended = nil, ended
}

func nextHook() func() error {
	life.Lock()
	defer life.Unlock()
	last := len(life.hooks) - 1
	if last < 0 {
		return nil
	}
	hook := life.hooks[last]
	life.hooks = life.hooks[:last]
	return hook
}

func (j *job) finish() error {
	j.panicking = abort.Panicking()
	if err := j.arrive(); err != nil {
		return err
	}
	// From here on the other ranks count on this one, so a failure ends the job.
	j.stopWatchdog()
	j.stopNeighbourWatch()
	peer.Close()
	err := core.CloseGate()
	if err == nil {
		core.Retire()
		j.endsEverywhere, err = j.vote(!j.adopted || inOwnersFinalize())
	}
	if err != nil {
		abortWith(abort.StatusError, core.Label("Finalize", "", err), abort.Stack(), finalizeActor)
	}
	if inOwnersFinalize() && !j.adopted {
		j.undo = j.undo[1:] // MPI_Finalize is running already.
	}
	j.tearDown()
	return nil
}

// arrive runs the hooks, and waits until every rank is here and has handled every event.
func (j *job) arrive() error {
	if j.panicking {
		report := abort.Report("panic, and Finalize cannot go on", abort.Stack())
		defer time.AfterFunc(5*core.PanicPatience, func() { abort.Job(abort.StatusPanic, report, finalizeActor) }).Stop()
	}
	for hook := nextHook(); hook != nil; hook = nextHook() {
		if err := hook(); err != nil {
			abortWith(abort.StatusError, core.Label("OnFinalize", "", err), abort.Stack(), finalizeActor)
		}
	}
	if err := core.Drain(); err != nil {
		return err
	}
	watchdog.Finish()
	// A handler may answer a notice with another, so vote until none is new.
	for before, calm := ^uint64(0), false; !calm; {
		sent := event.Settle()
		var err error
		if calm, err = j.vote(sent == before); err != nil {
			abortWith(abort.StatusError, core.Label("Finalize", "", err), abort.Stack(), finalizeActor)
		}
		before = sent
	}
	return nil
}

// errLeftAlone is a second panic. Only Go's runtime can print the first one's
// value, or knows whether it was recovered.
var errLeftAlone = errors.New("mpiguard: Finalize was deferred by this panic, and would wait for the other ranks")

// vote tells whether all ranks say yes.
func (j *job) vote(yes bool) (bool, error) {
	if !j.Peers {
		if j.panicking && world.Size() > 1 {
			panic(errLeftAlone)
		}
		return yes, nil
	}
	meeting, err := peer.Meet(j.private, yes)
	if err != nil {
		return false, err
	}
	if j.panicking && !meeting.Held(core.PanicPatience) {
		panic(errLeftAlone)
	}
	return meeting.Unanimous()
}
