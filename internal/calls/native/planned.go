package native

/*
#cgo noescape mpiguard_post_planned
#cgo nocallback mpiguard_post_planned
#include "planned.h"
*/
import "C"

import (
	"math"
	"slices"
	"unsafe"
)

// Layout is rows of so many bytes in nested loops, with the outermost loop first. Strides are in bytes.
type Layout struct {
	Row             int
	Counts, Strides []int
}

// Fits tells whether a [Planned] can have the layout.
func (l Layout) Fits() bool {
	return len(l.Counts) <= C.MPIGUARD_PLANNED_LOOPS && !slices.ContainsFunc(l.Counts, func(count int) bool { return count > math.MaxInt32 })
}

// Planned is a message whose length both ends know.
type Planned C.mpiguard_planned

// NewPlanned describes a message with tag 0. The mode is Standard, Synchronous or Receiving.
func NewPlanned(peer int, mode Mode, l Layout) Planned {
	p := Planned{row: C.int64_t(l.Row), loops: C.int(len(l.Counts)), peer: C.int(peer), mode: C.int(mode)}
	for i := range l.Counts {
		p.counts[i], p.strides[i] = C.int(l.Counts[i]), C.int64_t(l.Strides[i])
	}
	return p
}

// SetAddress gives the message its first byte, which the caller keeps pinned.
func (p *Planned) SetAddress(first *byte) { p.address = C.uintptr_t(uintptr(unsafe.Pointer(first))) }

// PostPlanned posts all messages in one crossing. A failure shows in its request.
func PostPlanned(comm Handle, messages []Planned, requests []Request) {
	C.mpiguard_post_planned(comm.c(), (*C.mpiguard_planned)(&messages[0]), (*C.mpiguard_request)(&requests[0]), C.int(len(messages)))
}
