#include "collective.h"

// Libraries reject null buffers and equal ones, even when they are empty.
static char no_send[16], no_recv[16];

static void settle(int pattern, int in_place, char **send, char **recv) {
	if (!*send) *send = no_send;
	if (!*recv || (*recv == *send && !in_place)) *recv = no_recv;
	if (in_place) *(pattern == MPIGUARD_SCATTER ? recv : send) = MPI_IN_PLACE;
}

// A predefined operation takes no derived type, so a long reduction goes in pieces.
static int reduce(MPI_Comm comm, int pattern, char *send, char *recv, int64_t count, MPI_Datatype type, MPI_Op op, int root) {
	const int piece = 1 << 30;
	for (;;) {
		int n = count < piece ? count : piece, size;
		switch (pattern) {
		case MPIGUARD_REDUCE: TRY(mpiguard_reduce(send, recv, n, type, op, root, comm)); break;
		case MPIGUARD_ALLREDUCE: TRY(MPI_Allreduce(send, recv, n, type, op, comm)); break;
		case MPIGUARD_SCAN: TRY(MPI_Scan(send, recv, n, type, op, comm)); break;
		case MPIGUARD_EXSCAN: TRY(MPI_Exscan(send, recv, n, type, op, comm)); break;
		}
		if ((count -= n) == 0) return MPI_SUCCESS;
		MPI_Type_size(type, &size);
		if (send != MPI_IN_PLACE) send += (int64_t)n * size;
		if (recv != no_recv) recv += (int64_t)n * size;
	}
}

static int collective(mpiguard_handle handle, int pattern, char *send, char *recv, int64_t count, int type, int op, int root, int in_place) {
	MPI_Comm comm = (MPI_Comm)handle;
	settle(pattern, in_place, &send, &recv);
	if (op) return reduce(comm, pattern, send, recv, count, mpiguard_type(type), mpiguard_reduction(op, type), root);
	mpiguard_span s = mpiguard_span_of(count, type);
	int code = MPI_ERR_INTERN;
	switch (pattern) {
	case MPIGUARD_BARRIER: code = OURS(MPI_Barrier(comm)); break;
	case MPIGUARD_BCAST: code = OURS(MPI_Bcast(recv, s.count, s.type, root, comm)); break;
	case MPIGUARD_GATHER: code = OURS(MPI_Gather(send, s.count, s.type, recv, s.count, s.type, root, comm)); break;
	case MPIGUARD_SCATTER: code = OURS(MPI_Scatter(send, s.count, s.type, recv, s.count, s.type, root, comm)); break;
	case MPIGUARD_ALLGATHER: code = OURS(MPI_Allgather(send, s.count, s.type, recv, s.count, s.type, comm)); break;
	case MPIGUARD_ALLTOALL: code = OURS(MPI_Alltoall(send, s.count, s.type, recv, s.count, s.type, comm)); break;
	}
	mpiguard_span_free(s);
	return code;
}

void mpiguard_collective(mpiguard_handle comm, int pattern, char *send, char *recv, int64_t count, int type, int op, int root, int in_place, int *code) {
	*code = collective(comm, pattern, send, recv, count, type, op, root, in_place);
}

int mpiguard_icollective(mpiguard_handle handle, int pattern, char *send, char *recv, int64_t count, int type, int op, int root, int in_place,
	mpiguard_handle *made) {
	MPI_Comm comm = (MPI_Comm)handle;
	MPI_Request request = MPI_REQUEST_NULL;
	settle(pattern, in_place, &send, &recv);
	mpiguard_span s = mpiguard_span_of(count, type);
	int code = MPI_ERR_INTERN;
	switch (pattern) {
	case MPIGUARD_BARRIER: code = OURS(MPI_Ibarrier(comm, &request)); break;
	case MPIGUARD_BCAST: code = OURS(MPI_Ibcast(recv, s.count, s.type, root, comm, &request)); break;
	case MPIGUARD_ALLREDUCE: code = OURS(MPI_Iallreduce(send, recv, s.count, s.type, mpiguard_reduction(op, type), comm, &request)); break;
	}
	mpiguard_span_free(s);
	*made = (mpiguard_handle)request;
	return code;
}

int mpiguard_collectivev(mpiguard_handle handle, int pattern, char *send, char *recv, int count, int element, int root, int in_place,
	int *send_counts, int *send_offsets, int *recv_counts, int *recv_offsets) {
	MPI_Comm comm = (MPI_Comm)handle;
	MPI_Datatype type = mpiguard_type(element);
	settle(pattern, in_place, &send, &recv);
	switch (pattern) {
	case MPIGUARD_GATHER: return OURS(MPI_Gatherv(send, count, type, recv, recv_counts, recv_offsets, type, root, comm));
	case MPIGUARD_SCATTER: return OURS(MPI_Scatterv(send, send_counts, send_offsets, type, recv, count, type, root, comm));
	case MPIGUARD_ALLGATHER: return OURS(MPI_Allgatherv(send, count, type, recv, recv_counts, recv_offsets, type, comm));
	case MPIGUARD_ALLTOALL:
		return OURS(MPI_Alltoallv(send, send_counts, send_offsets, type, recv, recv_counts, recv_offsets, type, comm));
	}
	return MPI_ERR_INTERN;
}
