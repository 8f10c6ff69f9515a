package comm

import "github.com/mpiguard/mpiguard/internal/calls/native"

// outcome is the state of a list of requests. That of the list is the highest of its requests'.
type outcome int

const (
	allSucceeded outcome = iota // every request has succeeded, and has been reported
	someToReport                // none is active, and one has failed or has not been reported
	someActive                  // the library is still working on one
)

// outcome classifies one request. The caller must hold its lock.
func (r *Request) outcome() outcome {
	state := r.state.Load()
	switch {
	case state == active:
		return someActive
	case state == inactive && r.failure() == nil:
		return allSucceeded
	}
	return someToReport
}

func (r *Request) lockAndAdvance(steps native.Steps) bool {
	defer r.acquireLock().Unlock()
	return r.advance(steps)
}

// advanceWidth is how many requests share a crossing into C.
const advanceWidth = 8

// advanceAll takes the steps on all the requests, and puts each that succeeds into the state next.
// Once one has outlasted its spin the caller must wait anyway, so the rest are only tested.
func advanceAll(reqs []*Request, steps native.Steps, next uint32) outcome {
	all := allSucceeded
	for len(reqs) > 0 {
		var held [advanceWidth]*Request
		var natives [advanceWidth]native.Request
		n := 0
	gather:
		for ; len(reqs) > 0 && n < advanceWidth; reqs = reqs[1:] {
			r := reqs[0]
			switch {
			case r == nil:
			case !r.lock.TryLock(): // To wait for it while we hold others could deadlock.
				all = someActive
			case r.extras != nil && (r.extras.batch != nil || r.extras.comparison != nil):
				r.lock.Unlock()
				if n > 0 {
					break gather
				}
				all = max(all, r.advanceAlone(next))
			case r.state.Load() == active:
				held[n], natives[n] = r, r.own
				n++
			default:
				all = max(all, r.outcome())
				r.lock.Unlock()
			}
		}
		if n > 0 {
			native.Advance(natives[:n], steps)
		}
		for i, r := range held[:n] {
			r.own = natives[i]
			if r.own.Done() {
				r.finish(next)
			}
			all = max(all, r.outcome())
			r.lock.Unlock()
		}
		if all == someActive {
			steps &^= native.Spin
		}
	}
	return all
}

// advanceAlone is for a request that cannot share a crossing, since it is in a batch or has a comparison to finish.
func (r *Request) advanceAlone(next uint32) outcome {
	defer r.acquireLock().Unlock()
	if r.advance(native.Test) {
		r.state.CompareAndSwap(complete, next)
	}
	return r.outcome()
}
