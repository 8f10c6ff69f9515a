package core

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

type nativeKey struct {
	kind   native.Kind
	handle native.Handle
}

// registry holds the live objects.
type registry struct {
	sync.Mutex
	objects  map[*Base]bool
	byHandle map[nativeKey]*Base
	// lastFreed shows how far a rank got on the objects that it has just freed.
	lastFreed [64]hang.Position
	frees     int
}

func (r *registry) add(b *Base) {
	r.Lock()
	defer r.Unlock()
	r.objects[b], r.byHandle[nativeKey{b.kind, b.Handle}] = true, b
}

// forgetHandle comes before the native free, after which the library may give the handle to another object.
func (r *registry) forgetHandle(b *Base) {
	r.Lock()
	defer r.Unlock()
	delete(r.byHandle, nativeKey{b.kind, b.Handle})
}

func (r *registry) remove(b *Base) {
	r.Lock()
	defer r.Unlock()
	delete(r.objects, b)
	if b.Agreed() {
		r.lastFreed[r.frees%len(r.lastFreed)] = hang.Position{ID: b.ID, Entered: b.Entered()}
		r.frees++
	}
}

func lookup(kind native.Kind, handle native.Handle) *Base {
	r := &current().registry
	r.Lock()
	defer r.Unlock()
	return r.byHandle[nativeKey{kind, handle}]
}

// Objects lists the live objects, by kind and age.
func Objects() []*Base { return current().registry.list() }

func (r *registry) list() []*Base {
	r.Lock()
	defer r.Unlock()
	return slices.SortedFunc(maps.Keys(r.objects), func(a, b *Base) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.index, b.index))
	})
}

// positions tells how far this rank is in the collectives of the live objects, and of those that it has just freed.
func (r *registry) positions(mayActInC bool) []hang.Position {
	r.Lock()
	defer r.Unlock()
	positions := slices.Clone(r.lastFreed[:min(r.frees, len(r.lastFreed))])
	for b := range r.objects {
		id := b.CommonID()
		if group.IsUnique(id) && b.Size > 1 {
			positions = append(positions, hang.Position{ID: id, Entered: b.reached(), Shared: b.hasUnseenCalls() || b.Shared() && mayActInC})
		}
	}
	return positions
}
