package native

/*
#cgo noescape mpiguard_allreduce
#cgo nocallback mpiguard_allreduce
#cgo noescape mpiguard_locate_least
#cgo nocallback mpiguard_locate_least
#cgo noescape mpiguard_collective
#cgo nocallback mpiguard_collective
#include "collective.h"
*/
import "C"

import (
	"math"
	"strings"
	"unsafe"
)

// Pattern is a row of the table in collective.c.
type Pattern int32

// PatternNamed returns the collective that has the name, as in "ReduceScatter". It panics if there is none.
func PatternNamed(name string) Pattern {
	for row := C.int(0); C.mpiguard_collective_name(row) != nil; row++ {
		if strings.EqualFold(strings.ReplaceAll(C.GoString(C.mpiguard_collective_name(row)), "_", ""), name) {
			return Pattern(row)
		}
	}
	panic("mpiguard: collective.c has no row for " + name)
}

// Form says how a collective is called.
type Form uint8

// The forms.
const (
	Blocking    Form = C.MPIGUARD_BLOCKING
	Nonblocking Form = C.MPIGUARD_NONBLOCKING
	Repeated    Form = C.MPIGUARD_INIT // persistent
)

// LeaksPersistentCollectives tells whether the form Repeated loses memory when its request is freed.
func LeaksPersistentCollectives() bool { return has(C.MPIGUARD_LEAKS_PERSISTENT) }

// HasPersistentCollectives tells whether the library has the form Repeated, and it works.
func HasPersistentCollectives() bool {
	return C.mpiguard_has_persistent_collectives() != 0 && !has(C.MPIGUARD_MIXES_UP_PERSISTENT)
}

// Placement says which buffer of a collective is MPI_IN_PLACE.
type Placement uint8

// The placements.
const (
	Apart       Placement = C.MPIGUARD_APART
	SendInPlace Placement = C.MPIGUARD_SEND_IN_PLACE
	RecvInPlace Placement = C.MPIGUARD_RECV_IN_PLACE
)

// Collective is the arguments of one collective call. Recv has the type of the
// elements even where it is not used.
type Collective struct {
	Send, Recv Buffer
	// A v form has a count for each rank on one side or both. Their blocks follow each other.
	SendCounts, RecvCounts []int
	// Count is the elements in a block, on a side that has no counts.
	Count     int
	Op        Op
	Root      int
	Pattern   Pattern
	Placement Placement
}

// used returns the buffer's memory, or nil if it is empty.
func (b Buffer) used() *C.char {
	if b.Len == 0 {
		return nil
	}
	return b.chars()
}

// Run makes the blocking call, of any but a v form.
func (c *Collective) Run(comm Handle) error {
	var r Request
	return c.Launch(comm, Blocking, nil, &r)
}

// ListsPerRank is the room that Launch needs in a v form, for each rank.
const ListsPerRank = 4

// Launch makes the call, and unless that is Blocking, makes r its request. The
// caller keeps the buffers and lists pinned until it is done.
func (c *Collective) Launch(comm Handle, form Form, lists []int32, r *Request) error {
	element := c.Recv.Type
	call := C.mpiguard_collective_call{
		comm: comm.c(), row: C.int(c.Pattern), form: C.int(form), _type: c.Recv.code(), op: C.int(c.Op), root: C.int(c.Root), placement: C.int(c.Placement),
	}
	scale := element.scalars(1)
	if lists != nil {
		if element.IsRecord() && max(c.Send.Size(), c.Recv.Size()) > math.MaxInt32 {
			call.width, scale = C.int(scale), 1
		}
		call.ranks = C.int(len(lists) / ListsPerRank)
		fillLists(lists, c.SendCounts, scale)
		fillLists(lists[len(lists)/2:], c.RecvCounts, scale)
	}
	call.count = C.int64_t(c.Count * scale)
	C.mpiguard_collective(&call, c.Send.used(), c.Recv.used(), ints(lists), (*C.mpiguard_request)(r))
	return check(r.code)
}

// fillLists writes the counts, and then their offsets.
func fillLists(lists []int32, counts []int, scale int) {
	offset := 0
	for rank, count := range counts {
		lists[rank], lists[len(counts)+rank] = int32(count*scale), int32(offset*scale)
		offset += count
	}
}

func ints(s []int32) *C.int { return (*C.int)(unsafe.SliceData(s)) }

// ShortAllreduce is MPI_Allreduce of 1 to 2^30 elements, between buffers that are the same or apart.
func ShortAllreduce(comm Handle, send, recv Buffer, op Op) error {
	var code C.int
	C.mpiguard_allreduce(comm.c(), send.chars(), recv.chars(), C.int(send.Len), send.code(), C.int(op), &code)
	return check(code)
}

// LocateLeast is MPI_Allreduce with MPI_MINLOC.
func LocateLeast(comm Handle, key int64, rank int) (least int64, holder int, err error) {
	var code C.int
	location := C.mpiguard_location{key: C.long(key), rank: C.int(rank)}
	C.mpiguard_locate_least(comm.c(), &location, &code)
	return int64(location.key), int(location.rank), check(code)
}
