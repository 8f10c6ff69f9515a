package core

import (
	"sync"

	"github.com/mpiguard/mpiguard/internal/native"
)

// leftLines holds the Lines of objects that foreign code has freed. We hear of that inside the
// library, which may hold its lock, so they are freed when the next Line is made.
var leftLines struct {
	sync.Mutex
	handles []native.Handle
}

func (b *Base) freeLineLater() {
	line := native.Handle(b.line.Swap(0))
	if line == 0 {
		return
	}
	leftLines.Lock()
	defer leftLines.Unlock()
	leftLines.handles = append(leftLines.handles, line)
}

func freeLeftLines() {
	leftLines.Lock()
	handles := leftLines.handles
	leftLines.handles = nil
	leftLines.Unlock()
	for _, line := range handles {
		Discard(line)
	}
}
