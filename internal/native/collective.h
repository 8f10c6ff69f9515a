#pragma once
#include "shim.h"

enum {
	MPIGUARD_BARRIER, MPIGUARD_BCAST, MPIGUARD_REDUCE, MPIGUARD_ALLREDUCE, MPIGUARD_SCAN, MPIGUARD_EXSCAN,
	MPIGUARD_GATHER, MPIGUARD_SCATTER, MPIGUARD_ALLGATHER, MPIGUARD_ALLTOALL,
};

void mpiguard_collective(mpiguard_handle comm, int pattern, char *send, char *recv, int64_t count, int type, int op, int root, int in_place, int *code);
int mpiguard_icollective(mpiguard_handle comm, int pattern, char *send, char *recv, int64_t count, int type, int op, int root, int in_place,
	mpiguard_handle *request);
int mpiguard_collectivev(mpiguard_handle comm, int pattern, char *send, char *recv, int count, int type, int root, int in_place,
	int *send_counts, int *send_offsets, int *recv_counts, int *recv_offsets);
