#pragma once
#include "request.h"

enum { MPIGUARD_BLOCKING, MPIGUARD_NONBLOCKING, MPIGUARD_INIT };
enum { MPIGUARD_APART, MPIGUARD_SEND_IN_PLACE, MPIGUARD_RECV_IN_PLACE };

// Added to an operation, this asks for the library's own, whatever its faults.
enum { MPIGUARD_AS_IN_C = 64 };

static inline MPI_Op mpiguard_reduction(int op, int type) {
	if (op >= MPIGUARD_AS_IN_C) return mpiguard_op(op - MPIGUARD_AS_IN_C);
	if (op >= MPIGUARD_FLOAT_MIN) return op == MPIGUARD_FLOAT_MIN ? mpiguard_float_min : mpiguard_float_max;
	return type < MPIGUARD_INTEGER_TYPES ? mpiguard_integer_reduction(mpiguard_op(op), mpiguard_type(type)) : mpiguard_op(op);
}

// It is inline, so that it merges with cgo's wrapper.
static inline void mpiguard_allreduce(mpiguard_handle comm, char *send, char *recv, int count, int type, int op, int *code) {
	MPI_Op reduction = mpiguard_reduction(op, type);
	int result = OURS(MPI_Allreduce(send == recv ? MPI_IN_PLACE : send, recv, count, mpiguard_type(type), reduction, (MPI_Comm)comm));
	*code = mpiguard_unless_lost(result, (MPI_Comm)comm);
}

// The least key, and the lowest rank that has it.
typedef struct {
	long key;
	int rank;
} mpiguard_location;

static inline void mpiguard_locate_least(mpiguard_handle comm, mpiguard_location *least, int *code) {
	mpiguard_location mine = *least;
	*code = mpiguard_unless_lost(OURS(MPI_Allreduce(&mine, least, 1, MPI_LONG_INT, MPI_MINLOC, (MPI_Comm)comm)), (MPI_Comm)comm);
}

// The numbers of one call. Its pointers cross by themselves, as cgo demands.
typedef struct {
	mpiguard_handle comm;
	int64_t count;
	int row, form, type, op, root, placement;
	int ranks; // the length of each of the four lists of a v form
	int width; // if not 0, counts are of elements of so many bytes
} mpiguard_collective_call;

const char *mpiguard_collective_name(int row);
int mpiguard_has_persistent_collectives(void);
void mpiguard_collective(mpiguard_collective_call *call, char *send, char *recv, int *lists, mpiguard_request *made);
