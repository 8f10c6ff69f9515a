package recorder

import (
	"runtime"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/calls/release"
)

// spinLock costs half of what a mutex does, which a call would pay twice. Nobody holds it for long.
type spinLock struct{ held atomic.Uint32 }

func (l *spinLock) Lock() {
	for !l.held.CompareAndSwap(0, 1) {
		runtime.Gosched()
	}
}

func (l *spinLock) Unlock() { release.Store32(&l.held, 0) }
