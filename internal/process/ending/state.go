// Package ending decides how a rank ends. It holds the rank's state, the abort,
// and the order of the teardown. Nothing else ends a job.
//
// Status 0 is earned by going from Running through Finishing to Ended. Once a
// rank is Aborting, none of those steps returns.
package ending

import (
	"sync"
	"sync/atomic"
	"time"
)

// State is where a rank is in its life.
type State int

// The states.
const (
	Starting  State = iota // until Init has succeeded
	Running                // until Finalize
	Finishing              // in Finalize
	Aborting               // it has failed for good
	Ended                  // Finalize has returned
)

// rank is all that the package knows. It belongs to the process and not to the job,
// since a rank can fail before Init, inside it, and after Finalize.
var rank struct {
	// The lock guards the fields down to closeGate.
	sync.Mutex
	state State
	// postponed is why the rank is Aborting, if the abort has yet to come.
	postponed *Termination
	// reporting says that the rank is giving its last report.
	reporting bool
	// unwindingUntil is how long a function may yet return the first cause.
	unwindingUntil time.Time
	closeGate      func()

	abortFuncs atomic.Pointer[AbortFuncs]
	endHook    atomic.Pointer[EndHook]
	// reportLock is taken by the goroutine that gives the last report, and is never released.
	reportLock sync.Mutex
	// held is the rank's own failure, if it has left that to another rank to report.
	held atomic.Pointer[Termination]
	// printed is the report that has been printed ahead of the abort.
	printed atomic.Pointer[string]

	// cleanupWaits counts the cleanups that wait for other ranks. Closing givenUp ends them all.
	cleanupWaits atomic.Int32
	givenUp      chan struct{}
	giveUp       sync.Once
	// deferredFinalizes counts the deferred calls of Finalize that wait for other ranks. A value on released ends one.
	deferredFinalizes atomic.Int32
	released          chan Termination

	teardown struct {
		sync.Mutex
		work [stages]func()
	}
	// hookThreads holds the IDs of the threads that are inside RunAsHook.
	hookThreads sync.Map
}

func init() {
	rank.abortFuncs.Store(&AbortFuncs{})
	rank.givenUp, rank.released = make(chan struct{}), make(chan Termination, 1)
}

// Current returns the rank's state.
func Current() State {
	rank.Lock()
	defer rank.Unlock()
	return rank.state
}

// Enter moves the rank on. If it is Aborting, Enter never returns.
func Enter(next State) {
	rank.Lock()
	if rank.state != Aborting {
		rank.state = next
	}
	rank.Unlock()
	CompleteAbort()
}

// OnAborting names the function that keeps an Aborting rank's calls from the library.
func OnAborting(closeGate func()) {
	rank.Lock()
	defer rank.Unlock()
	rank.closeGate = closeGate
}

func becomeAborting() {
	rank.Lock()
	defer rank.Unlock()
	enterAborting()
}

// enterAborting needs the lock.
func enterAborting() {
	rank.state = Aborting
	if rank.closeGate != nil {
		rank.closeGate()
	}
}
