package native

/*
#cgo noescape mpiguard_advance
#cgo nocallback mpiguard_advance
#cgo noescape mpiguard_test_between_naps
#cgo nocallback mpiguard_test_between_naps
#include "request.h"
*/
import "C"

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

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

// Delivered tells whether r is done without a failure, and any message fits buf in whole elements.
func (r *Request) Delivered(buf Buffer) bool {
	bytes := int(r.bytes)
	return r.done != 0 && r.code == C.MPI_SUCCESS && (r.receives == 0 || bytes == buf.Size() || bytes < buf.Size() && buf.Type.Divides(bytes))
}

// Advance takes the steps on r, and tells whether it is done.
func (r *Request) Advance(steps Steps) bool {
	C.mpiguard_advance((*C.mpiguard_request)(r), 1, C.int(steps))
	return r.Done()
}

// TestBetweenNaps tests r until it is done or span is over. It stays in C, where it needs none of Go's processors to wake up.
func (r *Request) TestBetweenNaps(nap, span time.Duration) {
	C.mpiguard_test_between_naps((*C.mpiguard_request)(r), C.int64_t(nap), C.int64_t(span))
}

// Wait tests r until it is done.
func (r *Request) Wait() error {
	for !r.Done() && !r.Advance(Test|Spin) {
		Yield()
	}
	return r.Err()
}

// arrivalLimit bounds AwaitArrival. Messages arrive far sooner, but a collective never ends if it has sent one to a rank that has freed the communicator.
const arrivalLimit = 10 * time.Second

// AwaitArrival waits for the messages of a request that it was too late to cancel.
func (r *Request) AwaitArrival() {
	for began := time.Now(); !r.Done() && !r.Advance(Test|Spin) && time.Since(began) < arrivalLimit; {
		Yield()
	}
}

// Withdraw returns once the library writes no more for a receive or a collective, whose communicator has lost a
// rank or is revoked. Neither of those stops a long message that has begun to arrive. Without ULFM it does nothing.
func (r *Request) Withdraw() {
	if !ULFM() || r.Done() {
		return
	}
	if r.Receives() {
		_ = r.Cancel()
		_ = r.Wait()
	}
	r.AwaitArrival()
}

// Yield lets another process have the core, as the rank that this one waits for may need it.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Rest makes r a request that is done, with nothing to report.
func (r *Request) Rest() { *r = Request{done: 1} }

// Failed tells whether the request has an error.
func (r *Request) Failed() bool { return r.code != C.MPI_SUCCESS }

// Err returns that error.
func (r *Request) Err() error { return check(r.code) }

// Receives tells whether the request is a receive.
func (r *Request) Receives() bool { return r.receives != 0 }

// Done tells whether the request has completed or failed.
func (r *Request) Done() bool { return r.done != 0 }

// Cancelled tells whether a cancel was asked for, or once the request is done, has succeeded.
func (r *Request) Cancelled() bool { return r.cancelled != 0 }

// Lost tells whether a persistent request has to be made again, after a failure.
func (r *Request) Lost() bool { return r.handle == 0 }

// Status describes the message of a receive that is done.
func (r *Request) Status() Status { return Status{int(r.source), int(r.tag), int(r.bytes)} }

// Cancel is MPI_Cancel.
func (r *Request) Cancel() error { return check(C.mpiguard_cancel((*C.mpiguard_request)(r))) }

// Free is MPI_Request_free.
func (r *Request) Free() error { return check(C.mpiguard_request_free((*C.mpiguard_request)(r))) }
