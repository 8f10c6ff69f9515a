#pragma once
#include "shim.h"

enum { MPIGUARD_ISEND, MPIGUARD_ISSEND, MPIGUARD_IRECV, MPIGUARD_SEND_INIT, MPIGUARD_RECV_INIT };

enum { MPIGUARD_STANDARD, MPIGUARD_SYNCHRONOUS, MPIGUARD_TO_SELF };

int mpiguard_send_any(MPI_Comm comm, char *buf, int64_t count, int type, int dest, int tag, int manner);
mpiguard_status mpiguard_recv_any(MPI_Comm comm, char *buf, int64_t count, int type, int source, int tag);

// The usual cases are inline, so that they merge with cgo's wrappers.

static inline void mpiguard_send(mpiguard_handle comm, char *buf, int64_t count, int type, int dest, int tag, int manner, int *code) {
	if (count > INT_MAX || dest < 0 || manner != MPIGUARD_STANDARD) *code = mpiguard_send_any((MPI_Comm)comm, buf, count, type, dest, tag, manner);
	else *code = OURS(MPI_Send(buf, count, mpiguard_type(type), dest, tag, (MPI_Comm)comm));
}

static inline void mpiguard_recv(mpiguard_handle comm, char *buf, int64_t count, int type, int source, int tag, mpiguard_status *result) {
	MPI_Status status = {0};
	if (count > INT_MAX || (source | tag) < 0) *result = mpiguard_recv_any((MPI_Comm)comm, buf, count, type, source, tag);
	else *result = mpiguard_status_of(OURS(MPI_Recv(buf, count, mpiguard_type(type), source, tag, (MPI_Comm)comm, &status)), &status);
}

mpiguard_status mpiguard_sendrecv(mpiguard_handle comm, char *out, int64_t out_count, int out_type, int dest, int out_tag,
	char *in, int64_t in_count, int in_type, int source, int in_tag, uint64_t *record, uint64_t sending);
mpiguard_status mpiguard_probe(mpiguard_handle comm, int source, int tag, int *found, mpiguard_handle *message);
mpiguard_status mpiguard_mrecv(mpiguard_handle message, char *buf, int64_t count, int type);
int mpiguard_post(mpiguard_handle comm, int mode, char *buf, int64_t count, int type, int peer, int tag, mpiguard_handle *request);
