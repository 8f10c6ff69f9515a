package foreign

// #include <stdlib.h>
// #include "calls.h"
import "C"

import (
	"unsafe"

	"github.com/mpiguard/mpiguard/f2c"
)

// Do makes the named call on ints, with the tag 7, and returns the first element of its result.
//
//	Send, Ssend                          b to rank a
//	Recv, Probe                          from rank a; Recv takes -1 for any
//	Cancel                               receives from rank a, or gives 0 if that has not happened in b microseconds
//	Sendrecv                             a to rank a, and one from rank b, whose rank times 100 is added
//	Waitall, Waitany, Testall, Startall  receives from the ranks a and b, and gives their sum
//	Dup, Split                           the new communicator; a is the color, and b the key
//	Idup, CreateGroup                    a copy of the communicator
//	AtFinalize                           an Allreduce, from the callback of an attribute of MPI_COMM_SELF
//	Abort                                with the code a
//	Go's name of a collective, or Max    with the root a, and b elements of rank+1; -b packs them into one type
func Do(name string, comm f2c.Fint, a, b int) int {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return int(C.foreign_call(text, C.int(comm), C.int(a), C.int(b)))
}

// StartThread starts a thread in C that sends 5 to peer, or receives from it, once the file gate exists.
func StartThread(comm f2c.Fint, peer int, receives bool, gate string) (join func()) {
	C.foreign_start_thread(C.int(comm), C.int(peer), map[bool]C.int{true: 1}[receives], C.CString(gate))
	return func() { C.foreign_join_thread() }
}
