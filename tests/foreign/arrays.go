package foreign

/*
#include "fint.h"
#include <stdint.h>
#include <stdlib.h>

typedef struct { int comm, to, from, tag, n; } ring;

static int ring_send(ring r, void *data) { return MPI_Send(data, r.n, MPI_INT64_T, r.to, r.tag, MPI_Comm_f2c(r.comm)); }
static int ring_recv(ring r, void *room) { return MPI_Recv(room, r.n, MPI_INT64_T, r.from, r.tag, MPI_Comm_f2c(r.comm), MPI_STATUS_IGNORE); }
static int ring_sendrecv(ring r, void *data, void *room) {
	return MPI_Sendrecv(data, r.n, MPI_INT64_T, r.to, r.tag, room, r.n, MPI_INT64_T, r.from, r.tag, MPI_Comm_f2c(r.comm), MPI_STATUS_IGNORE);
}

typedef struct { MPI_Request requests[2]; int64_t *cells; } posts;

static int ring_post(ring r, posts *p) {
	MPI_Comm comm = MPI_Comm_f2c(r.comm);
	int code = MPI_Irecv(p->cells + r.n, r.n, MPI_INT64_T, r.from, r.tag, comm, &p->requests[0]);
	return code ? code : MPI_Isend(p->cells, r.n, MPI_INT64_T, r.to, r.tag, comm, &p->requests[1]);
}
static int ring_wait(posts *p) { MPI_Status statuses[2]; return MPI_Waitall(2, p->requests, statuses); }

static int array_bcast(int comm, void *data, int n, int root) { return MPI_Bcast(data, n, MPI_INT64_T, root, MPI_Comm_f2c(comm)); }
static int array_allreduce(int comm, void *data, int n, int max) {
	return MPI_Allreduce(MPI_IN_PLACE, data, n, MPI_INT64_T, max ? MPI_MAX : MPI_SUM, MPI_Comm_f2c(comm));
}
static int array_scan(int comm, void *data, int n, int max) {
	return MPI_Scan(MPI_IN_PLACE, data, n, MPI_INT64_T, max ? MPI_MAX : MPI_SUM, MPI_Comm_f2c(comm));
}
static int array_allgather(int comm, void *data, int n, void *all) {
	return MPI_Allgather(data, n, MPI_INT64_T, all, n, MPI_INT64_T, MPI_Comm_f2c(comm));
}
static int array_barrier(int comm) { return MPI_Barrier(MPI_Comm_f2c(comm)); }

static int derive(int comm, int splits, int color, int key, int *fint) {
	MPI_Comm made;
	int code = splits ? MPI_Comm_split(MPI_Comm_f2c(comm), color, key, &made) : MPI_Comm_dup(MPI_Comm_f2c(comm), &made);
	if (!code) *fint = MPI_Comm_c2f(made);
	return code;
}
static int release(int fint) { MPI_Comm comm = MPI_Comm_f2c(fint); return MPI_Comm_free(&comm); }
*/
import "C"

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/mpiguard/mpiguard/f2c"
)

// Comm makes calls on whole arrays, and turns their codes into errors as a careful library does.
type Comm f2c.Fint

// Op is a predefined operation.
type Op int

// The operations.
const (
	OpSum Op = iota
	OpMax
)

func failure(call string, code C.int) error {
	if code != 0 {
		return fmt.Errorf("%s has returned the code %d to C", call, code)
	}
	return nil
}

func address(data []int) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

// Bcast is MPI_Bcast.
func (c Comm) Bcast(data []int, root int) error {
	return failure("MPI_Bcast", C.array_bcast(C.int(c), address(data), C.int(len(data)), C.int(root)))
}

// Allreduce is MPI_Allreduce, in place.
func (c Comm) Allreduce(data []int, op Op) error {
	return failure("MPI_Allreduce", C.array_allreduce(C.int(c), address(data), C.int(len(data)), C.int(op)))
}

// Scan is MPI_Scan, in place.
func (c Comm) Scan(data []int, op Op) error {
	return failure("MPI_Scan", C.array_scan(C.int(c), address(data), C.int(len(data)), C.int(op)))
}

// Allgather is MPI_Allgather.
func (c Comm) Allgather(data, all []int) error {
	return failure("MPI_Allgather", C.array_allgather(C.int(c), address(data), C.int(len(data)), address(all)))
}

// Barrier is MPI_Barrier.
func (c Comm) Barrier() error { return failure("MPI_Barrier", C.array_barrier(C.int(c))) }

// Dup is MPI_Comm_dup.
func (c Comm) Dup() (Comm, error) {
	var made C.int
	code := C.derive(C.int(c), 0, 0, 0, &made)
	return Comm(made), failure("MPI_Comm_dup", code)
}

// Split is MPI_Comm_split.
func (c Comm) Split(color, key int) (Comm, error) {
	var made C.int
	code := C.derive(C.int(c), 1, C.int(color), C.int(key), &made)
	return Comm(made), failure("MPI_Comm_split", code)
}

// Free is MPI_Comm_free.
func (c Comm) Free() error { return failure("MPI_Comm_free", C.release(C.int(c))) }

// Ring sends to one rank, and receives from another.
type Ring struct {
	Comm          Comm
	To, From, Tag int
}

func (r Ring) of(data []int) C.ring {
	return C.ring{C.int(r.Comm), C.int(r.To), C.int(r.From), C.int(r.Tag), C.int(len(data))}
}

// Send is MPI_Send.
func (r Ring) Send(data []int) error {
	return failure("MPI_Send", C.ring_send(r.of(data), address(data)))
}

// Recv is MPI_Recv.
func (r Ring) Recv(room []int) error {
	return failure("MPI_Recv", C.ring_recv(r.of(room), address(room)))
}

// Sendrecv is MPI_Sendrecv, on arrays of one length.
func (r Ring) Sendrecv(data, room []int) error {
	return failure("MPI_Sendrecv", C.ring_sendrecv(r.of(data), address(data), address(room)))
}

// Post is MPI_Irecv and MPI_Isend, and wait is their MPI_Waitall. The buffers are C's own.
// Only a wait that succeeds frees them, since the library may otherwise still use them.
func (r Ring) Post(data []int) (wait func() ([]int, error), err error) {
	n := len(data)
	posts := &C.posts{cells: (*C.int64_t)(C.calloc(C.size_t(2*n+1), C.sizeof_int64_t))}
	cells := unsafe.Slice((*int)(unsafe.Pointer(posts.cells)), 2*n)
	copy(cells, data)
	wait = func() ([]int, error) {
		if code := C.ring_wait(posts); code != 0 {
			return nil, failure("MPI_Waitall", code)
		}
		defer C.free(unsafe.Pointer(posts.cells))
		return slices.Clone(cells[n:]), nil
	}
	return wait, failure("MPI_Irecv or MPI_Isend", C.ring_post(r.of(data), posts))
}
