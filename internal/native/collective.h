#pragma once
#include "shim.h"

enum {
	MPIGUARD_BARRIER, MPIGUARD_BCAST, MPIGUARD_REDUCE, MPIGUARD_ALLREDUCE, MPIGUARD_SCAN, MPIGUARD_EXSCAN,
	MPIGUARD_GATHER, MPIGUARD_SCATTER, MPIGUARD_ALLGATHER, MPIGUARD_ALLTOALL,
};

static inline MPI_Op mpiguard_reduction(int op, int type) {
	return type < MPIGUARD_INTEGER_TYPES ? mpiguard_integer_reduction(mpiguard_op(op), mpiguard_type(type)) : mpiguard_op(op);
}

// It is inline, so that it merges with cgo's wrapper.
static inline void mpiguard_allreduce(mpiguard_handle comm, char *send, char *recv, int count, int type, int op, int *code) {
	MPI_Op reduction = mpiguard_reduction(op, type);
	*code = OURS(MPI_Allreduce(send == recv ? MPI_IN_PLACE : send, recv, count, mpiguard_type(type), reduction, (MPI_Comm)comm));
}

void mpiguard_collective(mpiguard_handle comm, int pattern, char *send, char *recv, int64_t count, int type, int op, int root, int in_place, int *code);
int mpiguard_icollective(mpiguard_handle comm, int pattern, char *send, char *recv, int64_t count, int type, int op, int root, int in_place,
	mpiguard_handle *request);
int mpiguard_collectivev(mpiguard_handle comm, int pattern, char *send, char *recv, int count, int type, int root, int in_place,
	int *send_counts, int *send_offsets, int *recv_counts, int *recv_offsets);
