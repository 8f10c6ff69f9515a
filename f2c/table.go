// Package f2c maps integers to objects, so that an object can cross a boundary
// that a Go pointer cannot. It needs neither cgo nor MPI.
package f2c

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Index names an entry of a [Table]. It is never reused, so a stale Index is an
// error and never another object.
type Index int64

// Fint is the MPI library's own integer for an object (MPI_Comm_c2f), and the
// only one that Fortran or C can use. The library reuses it once the object is freed.
type Fint int32

var (
	// ErrStale means that the index's entry has been removed.
	ErrStale = errors.New("its object is gone")
	// ErrInvalid means that the table never gave out the index.
	ErrInvalid = errors.New("no object ever had it")
)

// smallTable is the size below which rebuilding the map saves nothing.
const smallTable = 64

// Table holds objects by [Index], counting from 0. It is safe for concurrent
// use, and its memory follows the live entries. The zero value is empty.
type Table[T any] struct {
	mu      sync.RWMutex
	entries map[Index]T
	next    Index
	peak    int
}

// Add stores object under a new index. Local; no MPI call.
func (t *Table[T]) Add(object T) Index {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[Index]T{}
	}
	index := t.next
	t.next++
	t.entries[index] = object
	t.peak = max(t.peak, len(t.entries))
	return index
}

// Get returns the object at index. It fails with [ErrStale] or [ErrInvalid]. Local; no MPI call.
func (t *Table[T]) Get(index Index) (T, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.lookup(index)
}

// Remove ends index and returns its object. It fails as [Table.Get] does. Local; no MPI call.
func (t *Table[T]) Remove(index Index) (T, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	object, err := t.lookup(index)
	if err != nil {
		return object, err
	}
	delete(t.entries, index)
	// A Go map keeps the memory of its largest size.
	if t.peak > smallTable && len(t.entries) < t.peak/4 {
		smaller := make(map[Index]T, len(t.entries))
		maps.Copy(smaller, t.entries)
		t.entries, t.peak = smaller, len(smaller)
	}
	return object, nil
}

// Len returns the number of live entries. Local; no MPI call.
func (t *Table[T]) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.entries)
}

// Values returns the live objects, oldest first. Local; no MPI call.
func (t *Table[T]) Values() []T {
	t.mu.RLock()
	defer t.mu.RUnlock()
	values := make([]T, 0, len(t.entries))
	for _, index := range slices.Sorted(maps.Keys(t.entries)) {
		values = append(values, t.entries[index])
	}
	return values
}

func (t *Table[T]) lookup(index Index) (T, error) {
	object, ok := t.entries[index]
	switch {
	case ok:
		return object, nil
	case index >= 0 && index < t.next:
		return object, fmt.Errorf("index %d: %w", index, ErrStale)
	}
	return object, fmt.Errorf("index %d: %w", index, ErrInvalid)
}
