package interpose

// #include "interpose.h"
import "C"

import (
	"sync/atomic"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// sharedInt gives atomic access to an int that C shares.
func sharedInt(shared *C.int) *atomic.Int32 { return (*atomic.Int32)(unsafe.Pointer(shared)) }

func sharedUint64(shared *C.uint64_t) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(shared)) }

func flag(yes bool) C.int {
	if yes {
		return 1
	}
	return 0
}

// Sees tells whether the wrappers get all foreign calls. They do not with the build
// tag nointerpose, if the MPI library is linked statically, or if it was loaded first.
func Sees() bool { return sharedInt(&C.mpiguard_sees).Load() != 0 }

// Stop turns the wrappers off for good. It must come before the first [Hold].
func Stop() { sharedInt(&C.mpiguard_sees).Store(0) }

// RunFinalCallbacks runs now what foreign code has left for the start of MPI_Finalize.
func RunFinalCallbacks() {
	inFinalCallbacks.Store(true)
	defer inFinalCallbacks.Store(false)
	C.mpiguard_delete_self_attributes()
}

var inFinalCallbacks atomic.Bool

// InFinalCallbacks tells whether RunFinalCallbacks is running.
func InFinalCallbacks() bool { return inFinalCallbacks.Load() }

// Used tells whether foreign code has ever communicated.
func Used() bool { return sharedInt(&C.mpiguard_used).Load() != 0 }

// Progressed tells whether a foreign call has made progress since the last time it was asked.
func Progressed() bool { return sharedInt(&C.mpiguard_progressed).Swap(0) != 0 }

// Losses counts the foreign calls that have failed for a death or a revocation.
func Losses() int { return int(sharedInt(&C.mpiguard_losses).Load()) }

// HasCallerInC tells whether a thread of C's own has made an MPI call, and is still there.
func HasCallerInC() bool { return sharedInt(&C.mpiguard_callers_in_c).Load() > 0 }

// HasThreadInC tells whether a thread that is not Go's may yet make an MPI call. Nothing
// tells what such a thread will do next, so its rank is never taken to be stuck.
func HasThreadInC() bool {
	return HasCallerInC() || sharedInt(&C.mpiguard_threads_in_c).Load() > 0 || native.HasHost()
}

// KindOf returns a number for a collective's name, which is the same for Go's spelling and C's.
func KindOf(name string) uint32 {
	text := append([]byte(name), 0)
	return uint32(C.mpiguard_kind_of((*C.char)(unsafe.Pointer(&text[0]))))
}
