package comm

import (
	"context"
	"slices"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opWaitSome = call.Define("WaitSome", call.Local).Waiting()
	opTestAll  = call.Define("TestAll", call.Local).Driving()
)

// WaitSome is [WaitAny] that returns, in rising order, the indices of all the requests
// that are complete by then. Each is returned once, even if it is listed twice, and its own
// Wait then gives its Status or failure. One that has failed is among the indices, and the
// failures are raised and joined as by [WaitAll]. If none is left to wait for, or ctx
// ends, there are no indices. Not collective; MPI_Waitsome.
func WaitSome(ctx context.Context, reqs ...*Request) ([]int, error) {
	if err := checkAllUsable(opWaitSome, reqs); err != nil {
		return nil, err
	}
	for {
		var found int
		err := repeatUntilDone(ctx, opWaitSome, reqs, false, func(native.Steps) (done bool, refusal error) {
			var open bool
			advanceAll(reqs, native.Test, complete)
			found, open, refusal = firstComplete(reqs)
			return found != Undefined || !open, refusal
		})
		if err != nil || found == Undefined {
			return nil, err
		}
		// The failures go first, so that a handler that throws leaves the successes for the next call.
		indices, failures := reportIn(failed, reqs)
		successes, late := reportIn(complete, reqs)
		indices = append(successes, indices...)
		if len(indices) > 0 { // Otherwise another goroutine has taken them.
			slices.Sort(indices)
			return indices, joinFailures(append(failures, late...))
		}
	}
}

// reportIn reports the requests that are in the given state, and lists those that nobody else has reported meanwhile.
func reportIn(state uint32, reqs []*Request) (indices []int, failures []error) {
	for i, r := range reqs {
		if r == nil || r.state.Load() != state {
			continue
		}
		taken, first := r.markReported(i, len(reqs))
		if !first {
			continue
		}
		indices = append(indices, i)
		if _, err := r.raiseIfNew(taken); err != nil {
			failures = append(failures, err)
		}
	}
	return indices, failures
}

// TestAll is [WaitAll] that does not wait, and tells whether all the requests are complete.
// Until they are it reports none of them, so [WaitAny] and [WaitSome] still return each, and
// only a handler that is Fatal hears of a failure. Local; MPI_Testall.
func TestAll(reqs ...*Request) (done bool, err error) {
	if err := checkAllUsable(opTestAll, reqs); err != nil {
		return false, err
	}
	first := firstValid(reqs)
	if first == nil {
		return true, nil
	}
	err = core.Observed(opTestAll, &first.pending, func() error {
		return core.UseMPI(func() error { advanceAll(reqs, native.Test, complete); return nil })
	})
	switch {
	case err != nil:
		return false, first.comm().object().Fail(opTestAll.Name, err)
	case !slices.ContainsFunc(reqs, (*Request).isActive):
		return true, joinFailures(reportAll(reqs))
	case slices.ContainsFunc(reqs, (*Request).isFatal):
		_, failures := reportIn(failed, reqs)
		return false, joinFailures(failures)
	}
	return false, nil
}
