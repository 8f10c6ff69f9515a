package ending

import (
	"context"
	"time"
)

// AfterRunning is time.AfterFunc that leaves out the time for which the job was suspended.
func AfterRunning(limit time.Duration, fn func()) (stop func()) {
	const step = 100 * time.Millisecond
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for left := limit; left > 0; left -= step {
			select {
			case <-ctx.Done():
				return
			case <-time.After(min(left, step)):
			}
		}
		if ctx.Err() == nil {
			fn()
		}
	}()
	return stop
}
