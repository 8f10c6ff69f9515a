// The library does not tell which request of an MPI_Waitall, or which half of an MPI_Sendrecv, keeps it
// waiting. These make the same calls in steps, as the standard defines them, so that a report can name the peer.
#include "call.h"

#include <sched.h>

// Leaves out the requests that are done, and counts the others. It gives -1 if we cannot follow one of them.
static int count_pending(mpiguard_caller *self) {
	int pending = 0;
	for (int i = 0; i < self->count; i++) {
		mpiguard_awaited *awaited = &self->awaited[i];
		int done = 0;
		if (awaited->done) continue;
		if (OURS(PMPI_Request_get_status((MPI_Request)awaited->handle, &done, MPI_STATUS_IGNORE)) != MPI_SUCCESS) return -1;
		if (!done && !self->certain && !mpiguard_find_request(awaited->handle, &(mpiguard_step){0})) return -1;
		if (done && mpiguard_settle(self, 1, &i, UINT64_MAX, 0)) MPIGUARD_STORE(mpiguard_moved, 1);
		pending += !done;
	}
	return pending;
}

int mpiguard_waitall(int count, MPI_Request *requests, MPI_Status *statuses) {
	enum { QUICK_TESTS = 1024 }; // of one request, before the wait counts as a slow one
	if (count <= 1) return PMPI_Waitall(count, requests, statuses);
	for (int left = QUICK_TESTS, done = 0; left > 0; left -= count) {
		int code = PMPI_Testall(count, requests, &done, statuses);
		if (done || code != MPI_SUCCESS) return code;
	}
	mpiguard_caller *self = mpiguard_self();
	for (; count_pending(self) > 0; sched_yield()) MPIGUARD_STORE(self->certain, 1);
	MPIGUARD_STORE(self->certain, 0);
	return PMPI_Waitall(count, requests, statuses);
}

int mpiguard_sendrecv_in_halves(const void *in, int sent, MPI_Datatype sent_type, int dest, int dest_tag,
	void *out, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status) {
	mpiguard_caller *self = mpiguard_self();
	mpiguard_step receive = self->step, send = receive;
	// The library checks all arguments before it sends, so a call with a doubtful one stays whole.
	int plain = receive.object && (receive.peer != MPIGUARD_NOBODY || source == MPI_PROC_NULL) && count >= 0 && (tag >= 0 || tag == MPI_ANY_TAG);
	if (!plain || dest == MPI_PROC_NULL || dest == receive.object->rank) return PMPI_Sendrecv(in, sent, sent_type, dest, dest_tag, out, count, type, source, tag, comm, status);

	MPI_Request request;
	int code = PMPI_Isend(in, sent, sent_type, dest, dest_tag, comm, &request);
	if (code != MPI_SUCCESS) return code;
	send.role = MPIGUARD_SENDS, send.peer = mpiguard_world_rank(send.object, dest), send.tag = dest_tag;
	receive.role = MPIGUARD_RECEIVES, receive.is_long = send.is_long = 0;
	self->beside = send;
	mpiguard_show(self, &receive);
	code = PMPI_Recv(out, count, type, source, tag, comm, status);
	self->beside.object = NULL;
	mpiguard_show(self, &send);
	int sending = PMPI_Wait(&request, MPI_STATUS_IGNORE);
	return code != MPI_SUCCESS ? code : sending;
}
