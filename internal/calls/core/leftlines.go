package core

import (
	"sync"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// leftLines holds the Lines of objects that foreign code has freed. We hear of that inside the
// library, which may hold its lock, so they are freed when the next InternalComm is made.
var leftLines struct {
	sync.Mutex
	handles []native.Handle
}

func (b *Base) freeLineLater() {
	internalComm := native.Handle(b.internalComm.Swap(0))
	if internalComm == 0 {
		return
	}
	leftLines.Lock()
	defer leftLines.Unlock()
	leftLines.handles = append(leftLines.handles, internalComm)
}

func freeLeftLines() {
	leftLines.Lock()
	handles := leftLines.handles
	leftLines.handles = nil
	leftLines.Unlock()
	for _, internalComm := range handles {
		Discard(internalComm)
	}
}
