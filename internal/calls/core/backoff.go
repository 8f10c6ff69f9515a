package core

import (
	"runtime"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

func yieldProcessor() {
	runtime.Gosched()
	native.Yield()
}

// backoff lets a long wait sleep where others need its core.
type backoff struct {
	// awake is how long it works between naps, which a long message needs to keep moving.
	awake time.Duration
	woke  time.Time
	// slowYields counts those in a row during which something else has run.
	slowYields int
}

const (
	longestNap = time.Millisecond
	// slowYield is far longer than a yield takes on an idle core.
	slowYield = 50 * time.Microsecond
	// A wait stays awake for a nanosecond for every so many bytes.
	bytesPerNanosecond = 10
)

func (b *backoff) plan(requests []Awaitable) {
	for _, r := range requests {
		b.awake += time.Duration(r.Describe().Bytes() / bytesPerNanosecond)
	}
	b.awake = min(b.awake, 4*longestNap)
}

// crowded tells whether other goroutines or ranks seem to need this core.
func (b *backoff) crowded() bool {
	goroutines := int(current().waiters.Load())
	return b.slowYields >= 3 || goroutines > runtime.GOMAXPROCS(0) || goroutines*config.RanksOnHost > config.Cores
}

// pause sleeps or yields once, and returns the steps to take next.
func (b *backoff) pause(waited time.Duration) native.Steps {
	began := time.Now()
	if b.crowded() && began.Sub(b.woke) >= b.awake {
		time.Sleep(min(waited/16, longestNap))
		b.woke = time.Now()
		if b.awake < slowYield {
			return native.Test
		}
		return native.Test | native.Spin
	}
	yieldProcessor()
	if time.Since(began) > slowYield {
		b.slowYields++
	} else if b.slowYields < 3 {
		b.slowYields = 0
	}
	return native.Test | native.Spin
}
