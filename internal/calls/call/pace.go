package call

import (
	"runtime"
	"sync/atomic"
	"time"
)

// PaceEvery is the number of calls from one Pace to the next.
const PaceEvery = 32

const (
	// yieldEvery is well below the 10 ms after which Go preempts a goroutine.
	yieldEvery = 4 * time.Millisecond
	// longCall is a call that loses the only processor to the monitor whether or not we yield.
	longCall = 100 * time.Microsecond
	// slowYield is a yield so long that another goroutine had work to do. Yielding
	// early would starve the caller, so it then stops for a while.
	slowYield, yieldPause = time.Millisecond, 100 * time.Millisecond
)

// pacing belongs to the process, as Go's scheduler does. The time of the last Pace and that of the next yield count from started.
var pacing = struct {
	started        time.Time
	last, yieldDue atomic.Int64
}{started: time.Now()}

// Pace keeps a tight loop of calls from being preempted. When Go's monitor thread
// preempts a goroutine in C, it takes its processor, and then wakes every few
// tens of microseconds for a long while, at the cost of the rank's own core.
func Pace() {
	now := time.Since(pacing.started)
	long := now-time.Duration(pacing.last.Swap(int64(now))) > PaceEvery*longCall
	if now < time.Duration(pacing.yieldDue.Load()) || long && runtime.GOMAXPROCS(0) == 1 {
		return
	}
	pacing.yieldDue.Store(int64(now + yieldEvery))
	runtime.Gosched()
	if time.Since(pacing.started)-now > slowYield {
		pacing.yieldDue.Store(int64(now + yieldPause))
	}
}
