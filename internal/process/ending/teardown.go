package ending

import "runtime"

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
	StopWatchingQueue
	CheckForeignEnds
	CloseRecorderLate // It stands in for CloseRecorder where MPI_Finalize waits for foreign ranks.
	StopSentinel
	stages
)

// At gives a stage its work. Nil leaves the stage out.
func At(stage Stage, work func()) {
	rank.teardown.Lock()
	defer rank.teardown.Unlock()
	rank.teardown.work[stage] = work
}

// TearDown runs the stages that are left.
func TearDown() { TearDownThrough(stages - 1) }

// TearDownThrough runs the stages that are left, up to last. It stops for good if the rank is Aborting.
func TearDownThrough(last Stage) {
	for stage := range last + 1 {
		rank.teardown.Lock()
		work := rank.teardown.work[stage]
		rank.teardown.work[stage] = nil
		rank.teardown.Unlock()
		CompleteAbort()
		if work != nil {
			work()
		}
	}
}

// RunAsHook runs fn, for which Finalize waits: a hook, or event handlers.
func RunAsHook(fn func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := threadID()
	rank.hookThreads.Store(thread, true)
	defer rank.hookThreads.Delete(thread)
	fn()
}

// InHook tells whether the caller runs inside RunAsHook.
func InHook() bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, inside := rank.hookThreads.Load(threadID())
	return inside
}
