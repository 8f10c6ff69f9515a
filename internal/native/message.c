#include "message.h"

int mpiguard_send_any(MPI_Comm comm, char *buf, int64_t count, int type, int dest, int tag, int manner) {
	if (manner == MPIGUARD_TO_SELF && mpiguard_hides_truncation(comm, dest, count, type)) return mpiguard_send_copy(comm, buf, count, type, dest, tag);
	mpiguard_span span = mpiguard_span_of(count, type);
	int code = OURS((manner == MPIGUARD_SYNCHRONOUS ? MPI_Ssend : MPI_Send)(buf, span.count, span.type, mpiguard_rank(dest), tag, comm));
	mpiguard_span_free(span);
	return code;
}

mpiguard_status mpiguard_recv_any(MPI_Comm comm, char *buf, int64_t count, int type, int source, int tag) {
	MPI_Status status = {0};
	mpiguard_span span = mpiguard_span_of(count, type);
	int code = OURS(MPI_Recv(buf, span.count, span.type, mpiguard_rank(source), mpiguard_tag(tag), comm, &status));
	mpiguard_span_free(span);
	return mpiguard_status_of(code, &status);
}

int mpiguard_post(mpiguard_handle handle, int mode, char *buf, int64_t count, int type, int peer, int tag, mpiguard_handle *made) {
	MPI_Comm comm = (MPI_Comm)handle;
	MPI_Request request = MPI_REQUEST_NULL;
	mpiguard_span span = mpiguard_span_of(count, type);
	peer = mpiguard_rank(peer);
	int code = MPI_SUCCESS, hides = mpiguard_hides_truncation(comm, peer, count, type);
#define POST(call) OURS((call)(buf, span.count, span.type, peer, mpiguard_tag(tag), comm, &request))
	switch (mode) {
	case MPIGUARD_ISEND: code = hides ? mpiguard_send_copy(comm, buf, count, type, peer, tag) : POST(MPI_Isend); break;
	case MPIGUARD_ISSEND: code = POST(MPI_Issend); break;
	case MPIGUARD_IRECV: code = POST(MPI_Irecv); break;
	case MPIGUARD_SEND_INIT: code = POST(hides ? MPI_Ssend_init : MPI_Send_init); break;
	case MPIGUARD_RECV_INIT: code = POST(MPI_Recv_init); break;
	}
	mpiguard_span_free(span);
	*made = (mpiguard_handle)request;
	return code;
}

// MPI_Sendrecv in its parts, so that *record can tell a hang report which half is stuck.
mpiguard_status mpiguard_sendrecv(mpiguard_handle comm, char *out, int64_t out_count, int out_type, int dest, int out_tag,
	char *in, int64_t in_count, int in_type, int source, int in_tag, uint64_t *record, uint64_t sending) {
	MPI_Status status = {0};
	mpiguard_handle posted[2];
	int code = mpiguard_post(comm, MPIGUARD_IRECV, in, in_count, in_type, source, in_tag, &posted[0]);
	if (code != MPI_SUCCESS) return mpiguard_status_of(code, &status);
	int send_code = mpiguard_post(comm, MPIGUARD_ISEND, out, out_count, out_type, dest, out_tag, &posted[1]);
	MPI_Request receive = (MPI_Request)posted[0], send = (MPI_Request)posted[1];
	if (send_code == MPI_SUCCESS) code = OURS(MPI_Wait(&receive, &status));
	if (receive != MPI_REQUEST_NULL) { // It must not outlive its buffer.
		OURS(MPI_Cancel(&receive));
		OURS(MPI_Wait(&receive, MPI_STATUS_IGNORE));
	}
	__atomic_store_n(record, sending, __ATOMIC_RELEASE);
	if (send_code == MPI_SUCCESS) send_code = OURS(MPI_Wait(&send, MPI_STATUS_IGNORE));
	if (source == MPIGUARD_PROC_NULL) status.MPI_SOURCE = MPI_PROC_NULL;
	return mpiguard_status_of(code != MPI_SUCCESS ? code : send_code, &status);
}

// Blocks if found is null, and matches the message if message is not.
mpiguard_status mpiguard_probe(mpiguard_handle handle, int source, int tag, int *found, mpiguard_handle *message) {
	MPI_Comm comm = (MPI_Comm)handle;
	MPI_Status status = {0};
	MPI_Message matched = MPI_MESSAGE_NULL;
	source = mpiguard_rank(source);
	tag = mpiguard_tag(tag);
	int code;
	if (message) {
		code = OURS(found ? MPI_Improbe(source, tag, comm, found, &matched, &status) : MPI_Mprobe(source, tag, comm, &matched, &status));
		*message = (mpiguard_handle)matched;
	} else {
		code = OURS(found ? MPI_Iprobe(source, tag, comm, found, &status) : MPI_Probe(source, tag, comm, &status));
	}
	return mpiguard_status_of(code, &status);
}

mpiguard_status mpiguard_mrecv(mpiguard_handle handle, char *buf, int64_t count, int type) {
	MPI_Message message = (MPI_Message)handle;
	MPI_Status status = {0};
	mpiguard_span span = mpiguard_span_of(count, type);
	int code = OURS(MPI_Mrecv(buf, span.count, span.type, &message, &status));
	mpiguard_span_free(span);
	return mpiguard_status_of(code, &status);
}
