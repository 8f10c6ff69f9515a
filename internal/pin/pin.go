// Package pin pins the buffers that the library keeps after a call has returned.
//
// Programs use the same buffers step after step, and pinning costs as much as a
// short message. So a pin outlives its use for a moment, and can be used again.
package pin

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// Pin holds one buffer in place. Nil holds none.
type Pin struct {
	address atomic.Uintptr
	// users is below zero while the address changes.
	users  atomic.Int32
	cached bool
	pinner runtime.Pinner
}

const (
	cacheBits = 8
	changing  = -1 << 30
	// linger bounds how long a pin keeps a buffer that the program has dropped.
	linger = 250 * time.Millisecond
	// longestCached keeps the cache from holding much memory. Beyond it, pinning costs nothing by comparison.
	longestCached = 64 << 10
)

var (
	// Each address has two places.
	cache    [1 << cacheBits]Pin
	sweepDue atomic.Bool
	spares   = sync.Pool{New: func() any { return new(Pin) }}
)

// Hold pins so many bytes at ptr until Release. The pin must stay reachable until then.
func Hold(ptr unsafe.Pointer, bytes int) *Pin {
	if bytes == 0 {
		return nil
	}
	if bytes > longestCached {
		return holdOnce(ptr)
	}
	place := uint64(uintptr(ptr)) * 0x9e3779b97f4a7c15 >> (64 - cacheBits)
	first, second := &cache[place], &cache[place^1]
	switch {
	case first.join(ptr):
		return first
	case second.join(ptr):
		return second
	case second.address.Load() == 0 && second.move(ptr):
		return second
	case first.move(ptr):
		return first
	case second.move(ptr):
		return second
	}
	return holdOnce(ptr)
}

func holdOnce(ptr unsafe.Pointer) *Pin {
	p := spares.Get().(*Pin)
	p.pinner.Pin(ptr)
	return p
}

func (p *Pin) join(ptr unsafe.Pointer) bool {
	if p.address.Load() != uintptr(ptr) {
		return false
	}
	if p.users.Add(1) > 0 && p.address.Load() == uintptr(ptr) {
		return true
	}
	p.users.Add(-1)
	return false
}

// move gives a pin that has no users another address, and its caller as a user.
func (p *Pin) move(ptr unsafe.Pointer) bool {
	if !p.users.CompareAndSwap(0, changing) {
		return false
	}
	p.pinner.Unpin()
	if p.cached = true; ptr != nil {
		p.pinner.Pin(ptr)
		sweepLater()
	}
	p.address.Store(uintptr(ptr))
	p.users.Add(1 - changing)
	return true
}

// Release ends what Hold began.
func (p *Pin) Release() {
	switch {
	case p == nil:
	case p.cached:
		p.users.Add(-1)
	default:
		p.pinner.Unpin()
		spares.Put(p)
	}
}

var kept struct {
	sync.Mutex
	pins []*Pin
}

// Keep holds the memory for good, since the library may never be done with it.
func Keep(pins ...*Pin) {
	kept.Lock()
	defer kept.Unlock()
	for _, p := range pins {
		if p != nil && !p.cached {
			kept.pins = append(kept.pins, p)
		}
	}
}

func sweepLater() {
	if !sweepDue.Load() && !sweepDue.Swap(true) {
		time.AfterFunc(linger, sweep)
	}
}

func sweep() {
	sweepDue.Store(false)
	for i := range cache {
		switch p := &cache[i]; {
		case p.address.Load() == 0:
		case p.move(nil):
			p.Release()
		default:
			sweepLater()
		}
	}
}
