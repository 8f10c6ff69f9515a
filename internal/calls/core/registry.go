package core

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

type nativeKey struct {
	kind   native.Kind
	handle native.Handle
}

var registry = struct {
	sync.Mutex
	objects  map[*Base]bool
	byHandle map[nativeKey]*Base
	// lastFreed shows how far a rank got on the objects that it has just freed.
	lastFreed [64]hang.Position
	frees     int
}{objects: map[*Base]bool{}, byHandle: map[nativeKey]*Base{}}

func register(b *Base) {
	registry.Lock()
	defer registry.Unlock()
	registry.objects[b], registry.byHandle[nativeKey{b.kind, b.Handle}] = true, b
}

func disown(b *Base) {
	registry.Lock()
	defer registry.Unlock()
	delete(registry.byHandle, nativeKey{b.kind, b.Handle})
}

func unregister(b *Base) {
	registry.Lock()
	defer registry.Unlock()
	delete(registry.objects, b)
	if b.Agreed() {
		registry.lastFreed[registry.frees%len(registry.lastFreed)] = hang.Position{ID: b.ID, Entered: b.Entered()}
		registry.frees++
	}
}

func lookup(kind native.Kind, handle native.Handle) *Base {
	registry.Lock()
	defer registry.Unlock()
	return registry.byHandle[nativeKey{kind, handle}]
}

// Objects lists the live objects, by kind and age.
func Objects() []*Base {
	registry.Lock()
	defer registry.Unlock()
	return slices.SortedFunc(maps.Keys(registry.objects), func(a, b *Base) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.index, b.index))
	})
}
