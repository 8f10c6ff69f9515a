package comm

import (
	"context"
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Wait waits for the request, and can be called again for the same result. If
// ctx ends first, Wait returns the context's error and calls no handler; the
// request is then still pending. Not collective; MPI_Wait.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	one := [...]*Request{r}
	if err := await(ctx, "Wait", one[:], true, func() bool { return r.step(native.Test | native.Spin) }); err != nil {
		return Status{}, err
	}
	return r.report(0, 1)
}

// Test is [Request.Wait] that does not wait, and tells whether the request is complete. Local; MPI_Test.
func (r *Request) Test() (status Status, done bool, err error) {
	if err := r.do("Test", func() error { done = r.advance(native.Test); return nil }); err != nil || !done {
		return Status{}, false, err
	}
	status, err = r.report(0, 1)
	return status, true, err
}

// WaitAll waits for all the requests, even if some fail. It then raises each
// failure, with the request's place in the list, and returns them joined. Only
// a handler that is Fatal hears at once. Not collective; MPI_Waitall.
func WaitAll(ctx context.Context, reqs ...*Request) error {
	first := 0 // All before it are complete.
	return waitAll(ctx, "WaitAll", reqs, func() bool {
		for first < len(reqs) && reqs[first].step(native.Test|native.Spin) {
			first++
		}
		for _, r := range reqs[min(first+1, len(reqs)):] {
			r.step(native.Test)
		}
		return first == len(reqs)
	})
}

func waitAll(ctx context.Context, op string, reqs []*Request, step func() bool) error {
	ended := await(ctx, op, reqs, true, func() bool { return step() || hasFatalFailure(reqs) })
	if ended != nil && ended != ctx.Err() { //nolint:errorlint // It is that very value.
		return ended
	}
	var failures []error
	for i, r := range reqs {
		if _, err := r.report(i, len(reqs)); err != nil {
			failures = append(failures, err)
		}
	}
	if ended != nil {
		failures = append(failures, ended)
	}
	if len(failures) == 1 {
		return failures[0]
	}
	return errors.Join(failures...)
}

// hasFatalFailure spares the job a wait for requests that the failure may have doomed.
func hasFatalFailure(reqs []*Request) bool {
	for _, r := range reqs {
		guard := r.hold()
		failed := !r.active && !r.reported && r.failure != nil
		guard.Unlock()
		if failed && r.comm.Errhandler() == errhandler.Fatal {
			return true
		}
	}
	return false
}

// WaitAny waits for one request that no wait or test has reported yet, and
// returns its index. If there is none, or ctx ends, the index is [Undefined].
// Not collective; MPI_Waitany.
func WaitAny(ctx context.Context, reqs ...*Request) (int, Status, error) {
	found := Undefined
	err := await(ctx, "WaitAny", reqs, false, func() bool {
		open := false
		for i, r := range reqs {
			guard := r.hold()
			fresh := !r.reported
			done := fresh && r.advance(native.Test)
			guard.Unlock()
			if open = open || fresh; done {
				found = i
				return true
			}
		}
		return !open
	})
	if err != nil || found == Undefined {
		return Undefined, Status{}, err
	}
	status, err := reqs[found].report(found, len(reqs))
	return found, status, err
}

func (r *Request) step(steps native.Steps) bool {
	defer r.hold().Unlock()
	return r.advance(steps)
}

// await repeats step until it is done. It raises any failure but the context's end.
func await(ctx context.Context, op string, reqs []*Request, all bool, step func() bool) error {
	for _, r := range reqs {
		if r == nil || r.comm == nil || r.freed.Load() {
			return r.do(op, errRequestFreed)
		}
	}
	var refusal error
	guarded := func() (done bool) {
		refusal = core.UseMPI(func() error { done = step(); return nil })
		return done || refusal != nil
	}
	if ctx == nil {
		refusal = core.Refuse(errhandler.ErrArg, "the context is nil")
	} else if !guarded() {
		if err := core.Await(ctx, all, guarded, func() []*core.Pending { return pendingOf(reqs) }); err != nil {
			return err
		}
	}
	if refusal == nil {
		return nil
	}
	var c *Comm
	if len(reqs) > 0 {
		c = reqs[0].comm
	}
	return c.object().Fail(op, refusal)
}

func pendingOf(reqs []*Request) []*core.Pending {
	pending := make([]*core.Pending, len(reqs))
	for i, r := range reqs {
		pending[i] = &r.pending
	}
	return pending
}

// report returns the outcome of a complete request, the index-th of count. It
// raises a failure the first time.
func (r *Request) report(index, count int) (Status, error) {
	guard := r.hold()
	if r.active {
		guard.Unlock()
		return Status{}, nil
	}
	fresh := !r.reported && r.failure != nil
	if fresh {
		r.failure = r.name(index, count)
	}
	status, failure := r.status, r.failure
	r.reported = true
	guard.Unlock()
	if fresh {
		failure = r.comm.object().Fail(r.pending.Call.Op().Name, failure)
	}
	return status, failure
}

func (r *Request) name(index, count int) error {
	failure := core.Label(r.pending.Call.Op().Name, r.comm.Name(), r.failure)
	which := "request"
	if count > 1 {
		which = fmt.Sprintf("request %d of 0..%d", index, count-1)
	}
	failure.Err = fmt.Errorf("%s (%v, made at %s): %w", which, r.pending.Call, r.pending.Place(), failure.Err)
	return failure
}
