package native

// #include "lifecycle.h"
import "C"

import (
	"os"
	"strings"
)

// MPICH moves a communicator's blocking Barrier, Bcast, Reduce and Allreduce to shared memory once it has
// had a few on a host, but only on ranks below MPI_THREAD_MULTIPLE. The others go on sending messages.

// StepsAtAnyLevel is how many such steps on a host come before that.
const StepsAtAnyLevel = 4

// These variables make it safe, if the whole job has one of them.
const (
	DeviceVariable = "MPIR_CVAR_DEVICE_COLLECTIVES"
	LevelVariable  = "MPIR_CVAR_DEFAULT_THREAD_LEVEL"
)

// NeedsEqualLevels tells whether the library has that fault, and has not been told to leave shared memory alone.
func NeedsEqualLevels() bool {
	return has(C.MPIGUARD_NEEDS_EQUAL_LEVELS) && os.Getenv(DeviceVariable) != "none"
}

// LevelIsDeclared tells whether the user has made this rank's thread level that of the job.
func LevelIsDeclared() bool { return strings.EqualFold(os.Getenv(LevelVariable), ThreadLevel()) }

// ChooseAsIfThreaded gives this rank the algorithms of one that has MPI_THREAD_MULTIPLE, and tells whether it could.
func ChooseAsIfThreaded() bool { return C.mpiguard_choose_as_if_threaded() != 0 }
