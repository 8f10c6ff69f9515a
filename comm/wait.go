package comm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
		if core.EndObjectless(); succeeded {
			return status, nil
		}
	}
	one := [...]*Request{r}
	if err := await(ctx, opWait, one[:], true, func(steps native.Steps) bool { return r == nil || r.step(steps) }); err != nil {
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
		turn := (*tracked)(r).Turn()
		r.pending.Base.NoteWaited(turn.ID, turn.Entered)
	}
}

func (r *Request) waitBriefly() (status Status, succeeded bool) {
	lock := r.acquireLock()
	r.advance(native.Test | native.Spin)
	if succeeded = r.state.CompareAndSwap(complete, inactive); succeeded {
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
	if err := r.do(opTest, func() error { done = r.advance(native.Test); return nil }); err != nil || !done {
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
		if core.EndObjectless(); all == allSucceeded {
			return nil
		}
	}
	open := reqs
	return waitAll(ctx, opWaitAll, reqs, func(steps native.Steps) bool {
		for len(open) > 0 && !open[0].isActive() {
			open = open[1:]
		}
		return advanceAll(open, steps, inactive) != someOpen
	})
}

func waitAll(ctx context.Context, op *call.Op, reqs []*Request, step func(native.Steps) bool) error {
	ended := await(ctx, op, reqs, true, func(steps native.Steps) bool { return step(steps) || slices.ContainsFunc(reqs, (*Request).isFatal) })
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

// isFatal spares the job a wait for other requests, which this one's failure may have doomed.
func (r *Request) isFatal() bool {
	return r != nil && r.state.Load() == failed && r.comm().Errhandler() == errhandler.Fatal
}

// WaitAny waits for one request that no wait or test has reported yet, and
// returns its index. If there is none, or ctx ends, the index is [Undefined].
// Not collective; MPI_Waitany.
func WaitAny(ctx context.Context, reqs ...*Request) (int, Status, error) {
	var taken waitResult
	found := Undefined
	err := repeat(ctx, opWaitAny, reqs, false, func(native.Steps) (done bool, refusal error) {
		for swept := false; ; swept = true {
			var open bool
			if found, open, refusal = firstComplete(reqs); found != Undefined {
				if taken, done = reqs[found].take(found, len(reqs)); done {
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
	status, err := reqs[found].deliver(taken)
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

// await is repeat, once all the requests have been found usable.
func await(ctx context.Context, op *call.Op, reqs []*Request, all bool, step func(native.Steps) bool) error {
	if err := checkAllUsable(op, reqs); err != nil {
		return err
	}
	return repeat(ctx, op, reqs, all, func(steps native.Steps) (bool, error) { return step(steps), nil })
}

// checkAllUsable raises the refusal of the first request that takes no call.
func checkAllUsable(op *call.Op, reqs []*Request) error {
	for _, r := range reqs {
		if r != nil && r.checkUsable() != nil {
			return r.do(op, r.checkUsable)
		}
	}
	return nil
}

// firstMade returns the request that stands for the list before handlers and the recorder, or nil.
func firstMade(reqs []*Request) *Request {
	for _, r := range reqs {
		if r != nil && r.pending.Base != nil {
			return r
		}
	}
	return nil
}

// repeat repeats step until it is done or refuses. It raises any failure but the context's end.
func repeat(ctx context.Context, op *call.Op, reqs []*Request, all bool, step func(native.Steps) (bool, error)) error {
	first := firstMade(reqs)
	var pending *core.Pending
	if first != nil {
		pending = &first.pending
	}
	var open *Request
	watched := func(steps native.Steps) (bool, error) {
		done, refusal := step(steps)
		if core.Observing() {
			open = noteOpen(reqs, all, done, open)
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

// waitResult is how a request has ended.
type waitResult struct {
	status  Status
	failure error
	// fresh says that the handler is yet to hear of the failure.
	fresh bool
}

// take marks a request as reported, the index-th of count, and tells whether it had not been.
func (r *Request) take(index, count int) (v waitResult, first bool) {
	defer r.acquireLock().Unlock()
	state := r.state.Load()
	if state == active {
		return v, false
	}
	if v.fresh = state == failed; v.fresh {
		r.extras.failure = r.name(index, count)
	}
	if first = v.fresh || state == complete; first {
		r.state.Store(inactive)
	}
	v.status, v.failure = r.status(), r.failure()
	return v, first
}

func (r *Request) deliver(v waitResult) (Status, error) {
	if v.fresh {
		return v.status, r.comm().object().Fail(r.pending.Call.Op().Name, v.failure)
	}
	return v.status, v.failure
}

// report returns the outcome of a complete request, the index-th of count. It
// raises a failure the first time.
func (r *Request) report(index, count int) (Status, error) {
	if r == nil {
		return emptyStatus, nil
	}
	v, _ := r.take(index, count)
	return r.deliver(v)
}

func (r *Request) name(index, count int) error {
	failure := core.CallError(r.pending.Call.Op().Name, r.pending.Base.Name(), r.failure())
	which := "request"
	if count > 1 {
		which = fmt.Sprintf("request %d of 0..%d", index, count-1)
	}
	failure.Err = fmt.Errorf("%s (%v, made at %s): %w", which, r.pending.Call, r.pending.Place(), failure.Err)
	return failure
}
