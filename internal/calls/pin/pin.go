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

	"github.com/mpiguard/mpiguard/internal/calls/release"
)

// Pin holds one buffer in place, or a copy of one. Nil holds none.
type Pin struct {
	pinner runtime.Pinner
	// copied is 1 while the pin is one of copyPins, and is in use. The copy is at room.
	copied atomic.Uint32
	room   unsafe.Pointer
}

const (
	copyBits = 7
	// longestCopy is where copying a buffer costs about as much as pinning it.
	longestCopy = 1 << 10
)

var (
	spares = sync.Pool{New: func() any { return new(Pin) }}
	// copies needs no pinning, as a global variable never moves. Each belongs to the pin of its index.
	// The gap between them keeps their starts from competing for a few sets of the processor's cache.
	copies   [1 << copyBits][(longestCopy + 64) / 8]uint64
	copyPins [1 << copyBits]Pin
)

func init() {
	for i := range copyPins {
		copyPins[i].room = unsafe.Pointer(&copies[i])
	}
}

// Hold pins so many bytes at ptr until Release. The pin must stay reachable until then.
func Hold(ptr unsafe.Pointer, bytes int) *Pin {
	if bytes == 0 {
		return nil
	}
	p := spares.Get().(*Pin)
	p.pinner.Pin(ptr)
	return p
}

// HoldOrCopy is Hold for bytes that the library uses once. It also returns where the library is to find them.
// That may be a copy, since pinning costs as much as a short message. If the library writes, CopyBack must follow.
func HoldOrCopy(ptr unsafe.Pointer, bytes int) (*Pin, unsafe.Pointer) {
	if bytes > 0 && bytes <= longestCopy {
		first := uint64(uintptr(ptr)) * 0x9e3779b97f4a7c15 >> (64 - copyBits)
		for _, i := range [...]uint64{first, first ^ 1} {
			p := &copyPins[i]
			if p.copied.CompareAndSwap(0, 1) {
				copy(unsafe.Slice((*byte)(p.room), bytes), unsafe.Slice((*byte)(ptr), bytes))
				return p, p.room
			}
		}
	}
	return Hold(ptr, bytes), ptr
}

// CopyBack brings the first bytes of a copy to the memory at ptr that it stands for. Pinned memory has them already.
func (p *Pin) CopyBack(ptr unsafe.Pointer, bytes int) {
	if p != nil && p.room != nil {
		copy(unsafe.Slice((*byte)(ptr), bytes), unsafe.Slice((*byte)(p.room), bytes))
	}
}

// Release ends what Hold or HoldOrCopy began.
func (p *Pin) Release() {
	switch {
	case p == nil:
	case p.room != nil:
		release.Store32(&p.copied, 0)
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
