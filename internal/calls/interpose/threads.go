package interpose

// #include "interpose.h"
import "C"

import "github.com/mpiguard/mpiguard/internal/calls/native"

// HasCallerInC tells whether a thread of C's own has made an MPI call, and is still there.
func HasCallerInC() bool { return sharedInt(&C.mpiguard_callers_in_c).Load() > 0 }

// HasThreadInC tells whether a thread that is not Go's may yet make an MPI call. Nothing
// tells what such a thread will do next, so its rank is never taken to be stuck.
func HasThreadInC() bool {
	return HasCallerInC() || sharedInt(&C.mpiguard_threads_in_c).Load() > 0 || native.HasHost()
}
