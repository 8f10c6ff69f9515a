package ending

import (
	"runtime"
	"sync"
)

// Stage is one step of the teardown.
type Stage int

// The stages, in their order.
const (
	StopTakingSignals Stage = iota
	StopReviewingHandlers
	StopWatchdog
	StopPoller
	ReleaseSignals
	ReleaseCrashes
	ReleaseAborts
	CloseRecorder
	UnwatchSelf
	LeavePeers
	LeaveLauncher
	FinalizeLibrary
	JudgeForeignEnds
	CloseRecorderLate // It stands in for CloseRecorder where MPI_Finalize waits for foreign ranks.
	DismissSentinel
	stages
)

var teardown struct {
	sync.Mutex
	work [stages]func()
}

// At gives a stage its work. Nil leaves the stage out.
func At(stage Stage, work func()) {
	teardown.Lock()
	defer teardown.Unlock()
	teardown.work[stage] = work
}

// TearDown runs the stages that are left.
func TearDown() { TearDownThrough(stages - 1) }

// TearDownThrough runs the stages that are left, up to last. It stops for good if the rank is Aborting.
func TearDownThrough(last Stage) {
	for stage := range last + 1 {
		teardown.Lock()
		work := teardown.work[stage]
		teardown.work[stage] = nil
		teardown.Unlock()
		if Conclude(); work != nil {
			work()
		}
	}
}

// awaited holds the threads that run code for which Finalize waits.
var awaited sync.Map

// Awaited runs fn, for which Finalize waits: a hook, or event handlers.
func Awaited(fn func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := threadID()
	awaited.Store(thread, true)
	defer awaited.Delete(thread)
	fn()
}

// InAwaited tells whether the caller runs inside Awaited.
func InAwaited() bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, inside := awaited.Load(threadID())
	return inside
}
