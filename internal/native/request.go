package native

/*
#cgo noescape mpiguard_advance
#cgo nocallback mpiguard_advance
#include "request.h"
*/
import "C"

import "unsafe"

// Request is a native request and its outcome.
type Request C.mpiguard_request

// Steps says what Advance does.
type Steps int

// The steps of Advance.
const (
	Start Steps = C.MPIGUARD_START // start the persistent requests
	Test  Steps = C.MPIGUARD_TEST  // test each request once
	Spin  Steps = C.MPIGUARD_SPIN  // keep testing for a moment
)

// Advance takes the steps on all requests in one crossing.
func Advance(requests []Request, steps Steps) {
	C.mpiguard_advance((*C.mpiguard_request)(unsafe.SliceData(requests)), C.int(len(requests)), C.int(steps))
}

// Succeeded tells whether all requests are done without a failure, and none has
// received a part of an element.
func Succeeded(requests []Request) bool {
	for i := range requests {
		if r := &requests[i]; r.done == 0 || r.status.code != C.MPI_SUCCESS || int(r.status.bytes)&int(r.remainder) != 0 {
			return false
		}
	}
	return true
}

// Advance takes the steps on r, and tells whether it is done.
func (r *Request) Advance(steps Steps) bool {
	C.mpiguard_advance((*C.mpiguard_request)(r), 1, C.int(steps))
	return r.Done()
}

// Wait tests r until it is done.
func (r *Request) Wait() error {
	for !r.Done() {
		r.Advance(Test | Spin)
	}
	return check(r.status.code)
}

// Rest marks a persistent request as not started.
func (r *Request) Rest() { r.done = 1 }

// Failed tells whether a request that is done has an error.
func (r *Request) Failed() bool { return r.status.code != C.MPI_SUCCESS }

// Done tells whether the request has completed or failed.
func (r *Request) Done() bool { return r.done != 0 }

// Cancelled tells whether a request that is done was cancelled.
func (r *Request) Cancelled() bool { return r.cancelled != 0 }

// Lost tells whether a persistent request has to be made again, after a failure.
func (r *Request) Lost() bool { return r.handle == 0 }

// Outcome returns the result of a request that is done.
func (r *Request) Outcome() (Status, error) { return statusOf(r.status) }

// Cancel is MPI_Cancel.
func (r *Request) Cancel() error { return check(C.mpiguard_cancel((*C.mpiguard_request)(r))) }

// Free is MPI_Request_free.
func (r *Request) Free() error { return check(C.mpiguard_request_free((*C.mpiguard_request)(r))) }
