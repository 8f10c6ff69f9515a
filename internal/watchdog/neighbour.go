package watchdog

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/abort"
)

// WatchNeighbour aborts the job if the rank with this process id ends before
// stop is called, and the launcher lets this rank live on. Zero watches nobody.
func WatchNeighbour(pid int) (stop func()) {
	// Unlike a signal, the link also tells a process that nobody has reaped.
	ended := func() bool {
		_, err := os.Readlink(fmt.Sprint("/proc/", pid, "/exe"))
		return errors.Is(err, os.ErrNotExist)
	}
	if ended() { // Nobody, or a process that is hidden from us.
		return func() {}
	}
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		// The launcher gets one more tick to act, since it knows the exit status.
		for gone, tick := false, time.Tick(time.Second); ; gone = ended() {
			select {
			case <-stopped:
				return
			case <-tick:
			}
			if gone {
				cause := fmt.Sprintf("process %d, a rank on this host, has ended without Finalize", pid)
				abort.Job(abort.StatusError, abort.Report(cause, nil), "its neighbour")
			}
		}
	}()
	return sync.OnceFunc(func() { close(stopped); <-done })
}
