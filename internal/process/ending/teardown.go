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
	CheckForeignEnds
	CloseRecorderLate // It stands in for CloseRecorder where MPI_Finalize waits for foreign ranks.
	StopSentinel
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
		if CompleteAbort(); work != nil {
			work()
		}
	}
}

// hookThreads holds the threads that run code for which Finalize waits.
var hookThreads sync.Map

// RunAsHook runs fn, for which Finalize waits: a hook, or event handlers.
func RunAsHook(fn func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := threadID()
	hookThreads.Store(thread, true)
	defer hookThreads.Delete(thread)
	fn()
}

// InHook tells whether the caller runs inside RunAsHook.
func InHook() bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, inside := hookThreads.Load(threadID())
	return inside
}
