package ending

// A deferred Finalize may hold up the error that its function is returning. Unlike other cleanup, it
// is the last call of the program, which will exit soon after. So it gives way only once the job's report is out.

// WaitInDeferredFinalize records such a wait, until done is called. It must end when
// the channel gives the termination that has been reported; the rank is Aborting then.
func WaitInDeferredFinalize() (reported <-chan Termination, done func()) {
	rank.deferredFinalizes.Add(1)
	return rank.released, func() { rank.deferredFinalizes.Add(-1) }
}

// InDeferredFinalize tells whether this rank has such a wait.
func InDeferredFinalize() bool { return rank.deferredFinalizes.Load() > 0 }

// ReleaseDeferredFinalize ends that wait, if there is one. Some rank has printed t's report already.
func (t Termination) ReleaseDeferredFinalize() {
	if !InDeferredFinalize() {
		return
	}
	rank.printed.CompareAndSwap(nil, &t.Report)
	t.callEndHook(false)
	t.Postpone()
	select {
	case rank.released <- t:
	default:
	}
}
