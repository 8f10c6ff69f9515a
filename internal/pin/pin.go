// Package pin holds the buffers that the library keeps after a call has returned.
//
// A pin ends with its use. Pinning even one byte keeps a whole array alive, so a
// pin that lingered for the next message could keep any amount of memory.
package pin

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Pin holds one buffer in place, or a copy of one. Nil holds none.
type Pin struct {
	pinner runtime.Pinner
	// copied is set while the pin is one of copyPins, and is in use.
	copied atomic.Bool
}

const (
	copyBits = 7
	// longestCopy is where copying a buffer costs about as much as pinning it.
	longestCopy = 1 << 10
)

var (
	spares = sync.Pool{New: func() any { return new(Pin) }}
	// copies needs no pinning, as a global variable never moves. Each belongs to the pin of its index.
	copies   [1 << copyBits][longestCopy / 8]uint64
	copyPins [1 << copyBits]Pin
)

// Hold pins so many bytes at ptr until Release. The pin must stay reachable until then.
func Hold(ptr unsafe.Pointer, bytes int) *Pin {
	if bytes == 0 {
		return nil
	}
	p := spares.Get().(*Pin)
	p.pinner.Pin(ptr)
	return p
}

// HoldForReading is Hold for bytes that the library reads once. It also returns where the
// library is to read them. That may be a copy, since pinning costs as much as a short message.
func HoldForReading(ptr unsafe.Pointer, bytes int) (*Pin, unsafe.Pointer) {
	if bytes > 0 && bytes <= longestCopy {
		first := uint64(uintptr(ptr)) * 0x9e3779b97f4a7c15 >> (64 - copyBits)
		for _, i := range [...]uint64{first, first ^ 1} {
			if copyPins[i].copied.CompareAndSwap(false, true) {
				room := unsafe.Pointer(&copies[i])
				copy(unsafe.Slice((*byte)(room), bytes), unsafe.Slice((*byte)(ptr), bytes))
				return &copyPins[i], room
			}
		}
	}
	return Hold(ptr, bytes), ptr
}

// Release ends what Hold or HoldForReading began.
func (p *Pin) Release() {
	switch {
	case p == nil:
	case p.copied.Load():
		p.copied.Store(false)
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
		if p != nil {
			kept.pins = append(kept.pins, p)
		}
	}
}
