#pragma once
#include "shim.h"

enum { MPIGUARD_ISEND, MPIGUARD_ISSEND, MPIGUARD_IRECV, MPIGUARD_SEND_INIT, MPIGUARD_RECV_INIT };

enum { MPIGUARD_STANDARD, MPIGUARD_SYNCHRONOUS, MPIGUARD_TO_SELF };

// These two are inline, so that they merge with cgo's wrappers.

static inline void mpiguard_send(mpiguard_handle handle, char *buf, int64_t count, int type, int dest, int tag, int manner, int *code) {
	MPI_Comm comm = (MPI_Comm)handle;
	if (manner == MPIGUARD_TO_SELF && mpiguard_hides_truncation(comm, dest, count, type)) {
		*code = mpiguard_send_copy(comm, buf, count, type, dest, tag);
		return;
	}
	mpiguard_span span = mpiguard_span_of(count, type);
	dest = mpiguard_rank(dest);
	*code = OURS(manner == MPIGUARD_SYNCHRONOUS ? MPI_Ssend(buf, span.count, span.type, dest, tag, comm) : MPI_Send(buf, span.count, span.type, dest, tag, comm));
	mpiguard_span_free(span);
}

static inline void mpiguard_recv(mpiguard_handle comm, char *buf, int64_t count, int type, int source, int tag, mpiguard_status *result) {
	MPI_Status status = {0};
	mpiguard_span span = mpiguard_span_of(count, type);
	int code = OURS(MPI_Recv(buf, span.count, span.type, mpiguard_rank(source), mpiguard_tag(tag), (MPI_Comm)comm, &status));
	mpiguard_span_free(span);
	*result = mpiguard_status_of(code, &status);
}

mpiguard_status mpiguard_sendrecv(mpiguard_handle comm, char *out, int64_t out_count, int out_type, int dest, int out_tag,
	char *in, int64_t in_count, int in_type, int source, int in_tag, uint64_t *record, uint64_t sending);
mpiguard_status mpiguard_probe(mpiguard_handle comm, int source, int tag, int *found, mpiguard_handle *message);
mpiguard_status mpiguard_mrecv(mpiguard_handle message, char *buf, int64_t count, int type);
int mpiguard_post(mpiguard_handle comm, int mode, char *buf, int64_t count, int type, int peer, int tag, mpiguard_handle *request);
