package interpose

// #include "interpose.h"
import "C"

import (
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// Object is a communicator, window or file as the wrappers know it.
type Object struct{ c *C.mpiguard_object }

// Description is what [Hold] needs of an object that Go has made.
type Description struct {
	Kind       native.Kind
	Handle     native.Handle
	ID         uint64
	Rank, Size int
	// InWorldOrder says that each member's rank is its world rank, and Compared that all members count its collectives.
	InWorldOrder, Compared bool
}

// Hold makes the object known, unless it is, and keeps it until Release. It gives the zero Object without wrappers.
func Hold(d Description) Object {
	if !Sees() {
		return Object{}
	}
	return Object{C.mpiguard_hold(C.int(d.Kind), C.mpiguard_handle(d.Handle), C.uint64_t(d.ID), C.int(d.Rank), C.int(d.Size), flag(d.InWorldOrder), flag(d.Compared))}
}

// Held tells whether o is not the zero Object, which has no other method.
func (o Object) Held() bool { return o.c != nil }

// Release ends what Hold began.
func (o Object) Release() { C.mpiguard_release(o.c) }

// ID returns the object's number, which is the same on all its members.
func (o Object) ID() uint64 { return uint64(o.c.id) }

// Compared tells whether all members count its collectives.
func (o Object) Compared() bool { return o.c.compared != 0 }

// SetScope puts the object, and all that foreign code makes from it, into the scope with that number.
func (o Object) SetScope(scope uint64) { sharedUint64(&o.c.scope).Store(scope) }

// Sums stands for some of an object's collectives.
type Sums struct {
	Count uint64
	// Outline sums what both languages can tell of each: its number, kind, root, predefined operation and bytes.
	Outline uint64
	// Places sums the numbers of the foreign ones.
	Places uint64
}

// Ours returns the collectives that Go has made.
func (o Object) Ours() Sums {
	return Sums{Count: uint64(o.c.collectives.ours), Outline: uint64(o.c.collectives.our_outline)}
}

// SetOurs stores them. Only the goroutine that is in a collective may call it, and MPI allows foreign code no other on the object meanwhile.
func (o Object) SetOurs(s Sums) {
	o.c.collectives.ours, o.c.collectives.our_outline = C.uint64_t(s.Count), C.uint64_t(s.Outline)
}

// Made counts the foreign collectives that have returned.
func (o Object) Made() uint64 { return sharedUint64(&o.c.collectives.version).Load() / 2 }

// Entered counts the foreign collectives, with one in progress.
func (o Object) Entered() uint64 { return (sharedUint64(&o.c.collectives.version).Load() + 1) / 2 }

// Theirs returns the foreign collectives that have returned.
func (o Object) Theirs() Sums {
	for {
		made := o.Made()
		sums := &o.c.collectives.theirs[made%2]
		s := Sums{made, sharedUint64(&sums.outline).Load(), sharedUint64(&sums.places).Load()}
		if o.Made() == made {
			return s
		}
	}
}

// ScopeOf returns the number of the communicator's scope, or 0.
func ScopeOf(comm native.Handle) uint64 {
	o := C.mpiguard_find(C.MPIGUARD_COMM, C.mpiguard_handle(comm))
	if o != nil {
		return sharedUint64(&o.scope).Load()
	}
	return 0
}

// RevokeScope revokes the communicators that foreign code has made in the scope.
func RevokeScope(scope uint64) { C.mpiguard_revoke_scope(C.uint64_t(scope)) }

// CompareNone leaves all that foreign code makes from the world out of [Checksums], since some ranks keep none.
func CompareNone() { C.mpiguard_compare_none() }

// Checksums cover the communicators that foreign code has made: the numbers of their collectives, and those with the
// outlines. Over all ranks each adds up to zero if the members agree, unless a collective has failed on one.
func Checksums() (numbers, outlines uint64, failed bool) {
	for { // A thread in C may be making one.
		numbers, outlines = uint64(C.mpiguard_checksum(0)), uint64(C.mpiguard_checksum(1))
		if numbers == uint64(C.mpiguard_checksum(0)) {
			return numbers, outlines, sharedInt(&C.mpiguard_out_of_step).Load() != 0
		}
	}
}

// NoteOutOfStep says that a collective from Go has failed on such a communicator.
func NoteOutOfStep() { sharedInt(&C.mpiguard_out_of_step).Store(1) }

// Positions tells how far this rank is in the collectives of the objects that Go does not hold.
func Positions() (positions []hang.Position) {
	for _, p := range list(func(room *C.mpiguard_position, fit C.int) C.int { return C.mpiguard_positions(room, fit) }) {
		positions = append(positions, hang.Position{ID: uint64(p.id), Entered: uint64(p.entered)})
	}
	return positions
}

// list calls a C function that counts its results, and stores as many as fit. A negative count gives nil.
func list[T any](fill func(room *T, fit C.int) C.int) []T {
	for room := make([]T, 16); ; {
		count := int(fill(&room[0], C.int(len(room))))
		switch {
		case count < 0:
			return nil
		case count <= len(room):
			return room[:count]
		}
		room = make([]T, 2*count)
	}
}
