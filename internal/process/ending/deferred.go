package ending

import (
	"sync/atomic"
)

// A deferred Finalize may hold up the error that its function is returning. Unlike other cleanup, it
// is the last call of the program, which will exit soon after. So it gives way only once the job's report is out.

var (
	deferredFinalizes atomic.Int32
	released          = make(chan Termination, 1)
)

// WaitInDeferredFinalize records such a wait, until done is called. It must end when
// the channel gives the termination that has been reported; the rank is Aborting then.
func WaitInDeferredFinalize() (reported <-chan Termination, done func()) {
	deferredFinalizes.Add(1)
	return released, func() { deferredFinalizes.Add(-1) }
}

// InDeferredFinalize tells whether this rank has such a wait.
func InDeferredFinalize() bool { return deferredFinalizes.Load() > 0 }

// ReleaseDeferredFinalize ends that wait, if there is one. Some rank has printed v's report already.
func (v Termination) ReleaseDeferredFinalize() {
	if !InDeferredFinalize() {
		return
	}
	printed.CompareAndSwap(nil, &v.Report)
	v.callEndHook(false)
	v.Postpone()
	select {
	case released <- v:
	default:
	}
}
