#pragma once
#include "request.h"

// A mode is a sum of these. Zero is a standard send.
enum { MPIGUARD_RECEIVING = 1, MPIGUARD_SYNCHRONOUS = 2, MPIGUARD_TO_SELF = 4, MPIGUARD_PERSISTENT = 8 };

int mpiguard_send_any(MPI_Comm comm, char *buf, int64_t count, int type, int dest, int tag, int mode);
int mpiguard_send_pieces(mpiguard_handle comm, int count, const int *lengths, const MPI_Aint *addresses, int dest, int tag, int mode);
mpiguard_status mpiguard_recv_any(MPI_Comm comm, char *buf, int64_t count, int type, int source, int tag);
void mpiguard_post_any(MPI_Comm comm, int mode, char *buf, int64_t count, int type, int peer, int tag, mpiguard_request *made);
mpiguard_span mpiguard_guarded_room_of(char **buf, int64_t count, int type);

// Says whether the library's blocking calls on comm would miss that another thread has completed them.
// Asking for the size takes a few nanoseconds, which is not worth an argument in every call.
static inline int mpiguard_sleeps_on(MPI_Comm comm) {
	int size = 0;
	if (mpiguard_has(MPIGUARD_SLEEPS_ALONE)) OURS(MPI_Comm_size(comm, &size));
	return size == 1;
}

// The usual cases are inline, so that they merge with cgo's wrappers.

static inline int mpiguard_is_plain_receive(int64_t count, int source, int tag) {
	return count > 0 && count <= INT_MAX && (source | tag) >= 0 && !mpiguard_has(MPIGUARD_CLIPS_EARLY_MESSAGES | MPIGUARD_OVERRUNS);
}

static inline void mpiguard_send(mpiguard_handle comm, char *buf, int64_t count, int type, int dest, int tag, int mode, int *code) {
	if (count > INT_MAX || dest < 0 || mode) *code = mpiguard_send_any((MPI_Comm)comm, buf, count, type, dest, tag, mode);
	else *code = OURS(MPI_Send(buf, count, mpiguard_type(type), dest, tag, (MPI_Comm)comm));
}

static inline void mpiguard_recv(mpiguard_handle comm, char *buf, int64_t count, int type, int source, int tag, mpiguard_status *result) {
	MPI_Status status = {0};
	if (!mpiguard_is_plain_receive(count, source, tag) || (source == 0 && mpiguard_sleeps_on((MPI_Comm)comm)))
		*result = mpiguard_recv_any((MPI_Comm)comm, buf, count, type, source, tag);
	else *result = mpiguard_status_of(OURS(MPI_Recv(buf, count, mpiguard_type(type), source, tag, (MPI_Comm)comm, &status)), &status);
}

static inline void mpiguard_post(mpiguard_handle handle, int mode, char *buf, int64_t count, int type, int peer, int tag, mpiguard_request *made) {
	MPI_Comm comm = (MPI_Comm)handle;
	MPI_Request request;
	int code;
	if (mode == MPIGUARD_RECEIVING && mpiguard_is_plain_receive(count, peer, tag)) {
		code = OURS(MPI_Irecv(buf, count, mpiguard_type(type), peer, tag, comm, &request));
	} else if (!mode && count <= INT_MAX && peer >= 0) {
		code = OURS(MPI_Isend(buf, count, mpiguard_type(type), peer, tag, comm, &request));
	} else {
		mpiguard_post_any(comm, mode, buf, count, type, peer, tag, made);
		return;
	}
	mpiguard_posted(made, code, request, mode, 0);
}

void mpiguard_sendrecv(mpiguard_handle comm, int mode, char *out, int64_t out_count, int out_type, int dest, int out_tag,
	char *in, int64_t in_count, int in_type, int source, int in_tag, uint64_t *record, uint64_t sending, mpiguard_status *result);
mpiguard_status mpiguard_probe(mpiguard_handle comm, int source, int tag, int *found, mpiguard_handle *message);
mpiguard_status mpiguard_probe_once(mpiguard_handle comm, int source, int tag, int *found, mpiguard_handle *message);
mpiguard_status mpiguard_mrecv(mpiguard_handle message, char *buf, int64_t count, int type);

extern int mpiguard_chooses;
void mpiguard_choose_senders(uint64_t seed, mpiguard_handle exempt);
