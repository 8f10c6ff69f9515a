package comm

import "github.com/mpiguard/mpiguard/internal/calls/native"

// outcome sums up some requests. Of two, the higher counts.
type outcome int

const (
	allSucceeded outcome = iota // and that is reported
	someToReport
	someOpen
)

// outcome needs the lock.
func (r *Request) outcome() outcome {
	switch state := r.state.Load(); {
	case state == active:
		return someOpen
	case state == inactive && r.failure() == nil:
		return allSucceeded
	}
	return someToReport
}

// step is advance for a caller that does not hold the lock.
func (r *Request) step(steps native.Steps) bool {
	defer r.acquireLock().Unlock()
	return r.advance(steps)
}

// advanceWidth is how many requests share a crossing into C.
const advanceWidth = 8

// advanceAll takes the steps on all the requests. A success gives the state next.
// It spins until one is slow, and only tests the rest.
func advanceAll(reqs []*Request, steps native.Steps, next uint32) outcome {
	all := allSucceeded
	for len(reqs) > 0 {
		var held [advanceWidth]*Request
		var natives [advanceWidth]native.Request
		n := 0
	gather:
		for ; len(reqs) > 0 && n < advanceWidth; reqs = reqs[1:] {
			switch r := reqs[0]; {
			case r == nil:
			case !r.lock.TryLock(): // To wait for it while we hold others could deadlock.
				all = someOpen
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
			if r.own = natives[i]; r.own.Done() {
				r.finish(next)
			}
			all = max(all, r.outcome())
			r.lock.Unlock()
		}
		if all == someOpen {
			steps &^= native.Spin
		}
	}
	return all
}

func (r *Request) advanceAlone(next uint32) outcome {
	defer r.acquireLock().Unlock()
	if r.advance(native.Test) {
		r.state.CompareAndSwap(complete, next)
	}
	return r.outcome()
}
