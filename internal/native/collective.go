package native

/*
#cgo noescape mpiguard_allreduce
#cgo nocallback mpiguard_allreduce
#cgo noescape mpiguard_collective
#cgo nocallback mpiguard_collective
#cgo noescape mpiguard_collectivev
#cgo nocallback mpiguard_collectivev
#include "collective.h"
*/
import "C"

import "unsafe"

// Pattern is a collective, apart from its nonblocking and v forms.
type Pattern int

// The patterns.
const (
	Barrier   Pattern = C.MPIGUARD_BARRIER
	Bcast     Pattern = C.MPIGUARD_BCAST
	Reduce    Pattern = C.MPIGUARD_REDUCE
	Allreduce Pattern = C.MPIGUARD_ALLREDUCE
	Scan      Pattern = C.MPIGUARD_SCAN
	Exscan    Pattern = C.MPIGUARD_EXSCAN
	Gather    Pattern = C.MPIGUARD_GATHER
	Scatter   Pattern = C.MPIGUARD_SCATTER
	Allgather Pattern = C.MPIGUARD_ALLGATHER
	Alltoall  Pattern = C.MPIGUARD_ALLTOALL
)

// Collective is the arguments of one collective call. Bcast uses Recv alone.
type Collective struct {
	Pattern    Pattern
	Send, Recv Buffer
	Count      int // elements for each rank
	Op         Op
	Root       int
	InPlace    bool
}

// used returns the buffer's memory, or nil if it is empty.
func (b Buffer) used() *C.char {
	if b.Len == 0 {
		return nil
	}
	return b.chars()
}

// Run makes the blocking call.
func (c *Collective) Run(comm Handle) error {
	var code C.int
	C.mpiguard_collective(comm.c(), C.int(c.Pattern), c.Send.used(), c.Recv.used(),
		C.int64_t(c.Count), C.int(c.Recv.Type), C.int(c.Op), C.int(c.Root), flag(c.InPlace), &code)
	return check(code)
}

// ShortAllreduce is MPI_Allreduce of 1 to 2^30 elements, between buffers that are the same or apart.
func ShortAllreduce(comm Handle, send, recv Buffer, op Op) error {
	var code C.int
	C.mpiguard_allreduce(comm.c(), send.chars(), recv.chars(), C.int(send.Len), C.int(send.Type), C.int(op), &code)
	return check(code)
}

// Post makes the nonblocking call. The caller keeps the buffers pinned until it is done.
func (c *Collective) Post(comm Handle) (Request, error) {
	var handle C.mpiguard_handle
	err := check(C.mpiguard_icollective(comm.c(), C.int(c.Pattern), c.Send.used(), c.Recv.used(),
		C.int64_t(c.Count), C.int(c.Recv.Type), C.int(c.Op), C.int(c.Root), flag(c.InPlace), &handle))
	return Request{handle: handle}, err
}

// Blocks is each rank's part of a buffer, in elements.
type Blocks struct{ Counts, Offsets []int32 }

// RunV makes the v form of the call.
func (c *Collective) RunV(comm Handle, send, recv Blocks) error {
	return check(C.mpiguard_collectivev(comm.c(), C.int(c.Pattern), c.Send.used(), c.Recv.used(),
		C.int(c.Count), C.int(c.Recv.Type), C.int(c.Root), flag(c.InPlace),
		ints(send.Counts), ints(send.Offsets), ints(recv.Counts), ints(recv.Offsets)))
}

func ints(s []int32) *C.int { return (*C.int)(unsafe.SliceData(s)) }

// Combining returns an Allreduce of values in place.
func Combining[T any](values []T, op Op) *Collective {
	return &Collective{Pattern: Allreduce, Recv: BufferOf(values), Count: len(values), Op: op, InPlace: true}
}

// Broadcast is MPI_Bcast.
func Broadcast[T any](comm Handle, values []T, root int) error {
	return (&Collective{Pattern: Bcast, Recv: BufferOf(values), Count: len(values), Root: root}).Run(comm)
}

// BroadcastBytes gives every rank the root's data, of any length.
func BroadcastBytes(comm Handle, data []byte, root int) ([]byte, error) {
	length := []int{len(data)}
	if err := Broadcast(comm, length, root); err != nil {
		return nil, err
	}
	received := make([]byte, length[0])
	copy(received, data)
	return received, Broadcast(comm, received, root)
}

// GatherAll is MPI_Allgather of mine over size ranks.
func GatherAll[T any](comm Handle, size int, mine ...T) ([]T, error) {
	all := make([]T, size*len(mine))
	return all, (&Collective{Pattern: Allgather, Send: BufferOf(mine), Recv: BufferOf(all), Count: len(mine)}).Run(comm)
}
