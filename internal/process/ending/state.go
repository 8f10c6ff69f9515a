// Package ending decides how a rank ends. It holds the rank's state, the abort,
// and the order of the teardown. Nothing else ends a job.
//
// Status 0 is earned by going from Running through Finishing to Ended. Once a
// rank is Aborting, none of those steps returns.
package ending

import (
	"sync"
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

var rank struct {
	sync.Mutex
	state State
	// postponed is why the rank is Aborting, if the abort has yet to come.
	postponed *Termination
	// reporting says that the rank is giving its last report.
	reporting bool
	// unwindingUntil is how long a function may yet return the first cause.
	unwindingUntil time.Time
	closeGate      func()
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
