package interpose

// #include "interpose.h"
import "C"

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
)

// Nothing tells what a thread of C's own will do next, so a rank that has one is never taken to be stuck. The threads
// that are there when Init ends are those of the MPI library, or pools such as that of a BLAS, until they call MPI.

var threadsAtInit atomic.Int64

// NoteThreads takes the threads that are there now for harmless ones.
func NoteThreads() {
	// Go counts a thread a moment before it exists, so two counts must agree.
	for count, before := countThreadsInC(), -1; count != before; count, before = countThreadsInC(), count {
		threadsAtInit.Store(int64(count))
	}
}

func countThreadsInC() int {
	tasks, _ := os.ReadDir("/proc/self/task")
	inGo := []metrics.Sample{{Name: "/sched/threads/total:threads"}}
	metrics.Read(inGo)
	return len(tasks) - int(inGo[0].Value.Uint64())
}

// HasCallerInC tells whether a thread of C's own has made an MPI call, and is still there.
func HasCallerInC() bool { return word(&C.mpiguard_threads_in_c).Load() > 0 }

// HasThreadInC tells whether a thread that is not Go's may yet make an MPI call.
func HasThreadInC() bool {
	return HasCallerInC() || hasHost() || int64(countThreadsInC()) > threadsAtInit.Load()
}

// hasHost tells whether the main program is not Go's.
func hasHost() bool {
	info, known := debug.ReadBuildInfo()
	return known && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "-buildmode" && strings.HasPrefix(s.Value, "c-") })
}
