package watchdog

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// restFactor is how much longer than its cost the watchdog rests after work that it will repeat. It has
// three such kinds of work that are frequent, so together they stay below 1% of a rank's time.
const restFactor = 400

// costOf returns the processor time of work, which the load of the host does not change.
func costOf(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := peer.ReadClock(unix.CLOCK_THREAD_CPUTIME_ID)
	work()
	return peer.ReadClock(unix.CLOCK_THREAD_CPUTIME_ID) - before
}

// rest is the time until which one kind of work is not repeated.
type rest struct{ until time.Time }

func (r *rest) take(cost time.Duration) { r.until = time.Now().Add(restFactor * cost) }

func (r *rest) isOver() bool { return !time.Now().Before(r.until) }
