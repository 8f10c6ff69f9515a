package comm

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opWait    = call.Define("Wait", call.Local).Waiting()
	opTest    = call.Define("Test", call.Local).Driving()
	opWaitAll = call.Define("WaitAll", call.Local).Waiting()
	opWaitAny = call.Define("WaitAny", call.Local).Waiting()
)

// emptyStatus is that of a nil request.
var emptyStatus = Status{Source: AnySource, Tag: AnyTag}

// Wait waits for the request, and can be called again for the same result. If
// ctx ends first, Wait returns the context's error and calls no handler; the
// request is then still pending. Not collective; MPI_Wait.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	r.noteWait(ctx)
	if r != nil && ctx != nil && core.TryObjectless() {
		status, succeeded := r.waitBriefly()
		core.EndObjectless()
		if succeeded {
			return status, nil
		}
	}
	one := [...]*Request{r}
	if err := await(ctx, opWait, one[:], func(steps native.Steps) bool { return r == nil || r.lockAndAdvance(steps) }); err != nil {
		return Status{}, err
	}
	return r.report(0, 1)
}

// noteWait tells the next Save that the other members must have entered this collective by then.
func (r *Request) noteWait(ctx context.Context) {
	if r != nil && r.pending.Call.IsCollective() {
		r.noteCollectiveWait(ctx)
	}
}

func (r *Request) noteCollectiveWait(ctx context.Context) {
	if ctx != nil && core.IsEndless(ctx) && r.state.Load() != inactive {
		position := (*tracked)(r).Turn()
		r.pending.Base.NoteWaited(position.ID, position.Entered)
	}
}

// waitBriefly is the fast path of Wait, for a request that succeeds within one spin.
func (r *Request) waitBriefly() (status Status, succeeded bool) {
	lock := r.acquireLock()
	r.advance(native.Test | native.Spin)
	succeeded = r.state.CompareAndSwap(complete, inactive)
	if succeeded {
		status = r.status()
	}
	lock.Unlock()
	return status, succeeded
}

// Test is [Request.Wait] that does not wait, and tells whether the request is complete. Local; MPI_Test.
func (r *Request) Test() (status Status, done bool, err error) {
	if r == nil {
		return emptyStatus, true, nil
	}
	err = r.do(opTest, func() error { done = r.advance(native.Test); return nil })
	if err != nil || !done {
		return Status{}, false, err
	}
	status, err = r.report(0, 1)
	return status, true, err
}

// WaitAll waits for all the requests, even if some fail. It then raises each
// failure, with the request's place in the list, and returns them joined. Only
// a handler that is Fatal hears at once. Not collective; MPI_Waitall.
func WaitAll(ctx context.Context, reqs ...*Request) error {
	for _, r := range reqs {
		r.noteWait(ctx)
	}
	if ctx != nil && core.TryObjectless() {
		all := advanceAll(reqs, native.Test|native.Spin, inactive)
		core.EndObjectless()
		if all == allSucceeded {
			return nil
		}
	}
	open := reqs
	return waitAll(ctx, opWaitAll, reqs, func(steps native.Steps) bool {
		for len(open) > 0 && !open[0].isActive() {
			open = open[1:]
		}
		return advanceAll(open, steps, inactive) != someActive
	})
}

// waitAll repeats step until it is done or a failure is fatal, and then reports every request that has ended.
func waitAll(ctx context.Context, op *call.Op, reqs []*Request, step func(native.Steps) bool) error {
	ended := await(ctx, op, reqs, func(steps native.Steps) bool { return step(steps) || slices.ContainsFunc(reqs, (*Request).isFatal) })
	if ended != nil && (ctx == nil || ended != ctx.Err()) { //nolint:errorlint // It is that very value.
		return ended
	}
	failures := reportAll(reqs)
	if ended != nil {
		failures = append(failures, ended)
	}
	return joinFailures(failures)
}

// reportAll reports the requests that are not in progress.
func reportAll(reqs []*Request) (failures []error) {
	for i, r := range reqs {
		if _, err := r.report(i, len(reqs)); err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

func joinFailures(failures []error) error {
	if len(failures) == 1 {
		return failures[0]
	}
	return errors.Join(failures...)
}

func (r *Request) isActive() bool { return r != nil && r.state.Load() == active }

// isFatal tells whether the request has a failure that will abort the job. The wait for other requests, which may now never end, then stops.
func (r *Request) isFatal() bool {
	if r == nil || r.state.Load() != failed || r.comm().Errhandler() != errhandler.Fatal {
		return false
	}
	defer r.acquireLock().Unlock()
	return !r.pending.Base.Interrupted(r.failure())
}

// WaitAny waits for one request that no wait or test has reported yet, and
// returns its index. If there is none, or ctx ends, the index is [Undefined].
// Not collective; MPI_Waitany.
func WaitAny(ctx context.Context, reqs ...*Request) (int, Status, error) {
	var taken waitResult
	found := Undefined
	err := repeatUntilDone(ctx, opWaitAny, reqs, false, func(native.Steps) (done bool, refusal error) {
		for swept := false; ; swept = true {
			var open bool
			found, open, refusal = firstComplete(reqs)
			if found != Undefined {
				taken, done = reqs[found].markReported(found, len(reqs))
				if done {
					return true, nil
				}
			} else if swept || !open {
				return !open, refusal
			} else {
				advanceAll(reqs, native.Test, complete)
			}
		}
	})
	if err != nil || found == Undefined {
		return Undefined, Status{}, err
	}
	status, err := reqs[found].raiseIfNew(taken)
	return found, status, err
}

// firstComplete finds a request whose outcome is yet to be reported. If there is
// none, it tells whether any is in progress, or why one cannot be waited for.
func firstComplete(reqs []*Request) (index int, open bool, refusal error) {
	for i, r := range reqs {
		if r == nil {
			continue
		}
		switch r.state.Load() {
		case inactive:
		case active:
			open = true
		case complete, failed:
			return i, true, nil
		default:
			return Undefined, false, r.checkUsable()
		}
	}
	return Undefined, open, nil
}

// await is repeatUntilDone for all the requests, once those have been found usable.
func await(ctx context.Context, op *call.Op, reqs []*Request, step func(native.Steps) bool) error {
	if err := checkAllUsable(op, reqs); err != nil {
		return err
	}
	return repeatUntilDone(ctx, op, reqs, true, func(steps native.Steps) (bool, error) { return step(steps), nil })
}

// checkAllUsable raises the refusal of the first request that has been freed or was not made by this library.
func checkAllUsable(op *call.Op, reqs []*Request) error {
	for _, r := range reqs {
		if r != nil && r.checkUsable() != nil {
			return r.do(op, r.checkUsable)
		}
	}
	return nil
}

// firstValid returns the first request that this library has made, or nil. Its communicator stands for the whole list in errors and in the recorder.
func firstValid(reqs []*Request) *Request {
	for _, r := range reqs {
		if r != nil && r.pending.Base != nil {
			return r
		}
	}
	return nil
}

// repeatUntilDone repeats step until it is done or refuses. It raises any failure but the context's end.
func repeatUntilDone(ctx context.Context, op *call.Op, reqs []*Request, all bool, step func(native.Steps) (bool, error)) error {
	first := firstValid(reqs)
	var pending *core.Pending
	if first != nil {
		pending = &first.pending
	}
	var open *Request
	watched := func(steps native.Steps) (bool, error) {
		done, refusal := step(steps)
		if core.Observing() {
			open = noteAwaited(reqs, all, done, open)
		}
		return done, refusal
	}
	ended, refusal := core.Await(ctx, op, pending, all, watched, func() []core.Awaitable { return awaitables(reqs) })
	switch {
	case refusal == nil:
		return ended
	case slices.ContainsFunc(reqs, func(r *Request) bool { return r.endedByFinalize(refusal) }):
		return cmp.Or(ctx.Err(), context.Canceled)
	}
	return first.comm().object().Fail(op.Name, refusal)
}

func awaitables(reqs []*Request) []core.Awaitable {
	open := make([]core.Awaitable, 0, len(reqs))
	for _, r := range reqs {
		if r.isActive() {
			open = append(open, (*tracked)(r))
		}
	}
	return open
}
