#include "message.h"

static int wait_for(MPI_Comm comm, MPI_Request *request, MPI_Status *status) {
	if (!mpiguard_sleeps_on(comm)) return OURS(MPI_Wait(request, status));
	for (int done = 0; !done;) TRY(MPI_Test(request, &done, status));
	return MPI_SUCCESS;
}

static int blocking_send(MPI_Comm comm, const void *buf, int count, MPI_Datatype type, int dest, int tag, int mode) {
	int synchronous = mode & MPIGUARD_SYNCHRONOUS;
	if (!mpiguard_sleeps_on(comm)) return OURS((synchronous ? MPI_Ssend : MPI_Send)(buf, count, type, mpiguard_rank(dest), tag, comm));
	MPI_Request request;
	TRY((synchronous ? MPI_Issend : MPI_Isend)(buf, count, type, mpiguard_rank(dest), tag, comm, &request));
	return wait_for(comm, &request, MPI_STATUS_IGNORE);
}

static int blocking_receive(MPI_Comm comm, char *buf, mpiguard_span room, int source, int tag, MPI_Status *status) {
	if (source == MPIGUARD_PROC_NULL || !mpiguard_sleeps_on(comm))
		return OURS(MPI_Recv(buf, room.count, room.type, mpiguard_rank(source), mpiguard_tag(tag), comm, status));
	MPI_Request request;
	TRY(MPI_Irecv(buf, room.count, room.type, mpiguard_rank(source), mpiguard_tag(tag), comm, &request));
	return wait_for(comm, &request, status);
}

int mpiguard_send_any(MPI_Comm comm, char *buf, int64_t count, int type, int dest, int tag, int mode) {
	if (mode == MPIGUARD_TO_SELF && mpiguard_hides_truncation(count, type)) return mpiguard_send_copy(comm, buf, count, type, dest, tag);
	mpiguard_span span = mpiguard_span_of(count, type);
	int code = blocking_send(comm, buf, span.count, span.type, dest, tag, mode);
	mpiguard_span_free(span);
	return mode & MPIGUARD_SYNCHRONOUS ? mpiguard_unless_revoked(code, comm) : code;
}

// Sends pieces of memory as one message of bytes, with no copy of ours.
int mpiguard_send_pieces(mpiguard_handle handle, int count, const int *lengths, const MPI_Aint *addresses, int dest, int tag, int mode) {
	MPI_Comm comm = (MPI_Comm)handle;
	MPI_Datatype whole;
	TRY(MPI_Type_create_hindexed(count, lengths, addresses, MPI_UINT8_T, &whole));
	int code = OURS(MPI_Type_commit(&whole));
	if (code == MPI_SUCCESS) code = blocking_send(comm, MPI_BOTTOM, 1, whole, dest, tag, mode);
	MPI_Type_free(&whole);
	return mode & MPIGUARD_SYNCHRONOUS ? mpiguard_unless_revoked(code, comm) : code;
}

// Some libraries mishandle the truncation of a message that came before its receive. A probe gives its true length.
static int probes_first(int source) {
	return source == MPIGUARD_ANY_SOURCE ? mpiguard_has(MPIGUARD_CLIPS_WILDCARDS) || mpiguard_chooses : source >= 0 && mpiguard_has(MPIGUARD_CLIPS_EARLY_MESSAGES);
}

static mpiguard_status receive_matched(mpiguard_handle handle, char *buf, mpiguard_span room) {
	MPI_Message message = (MPI_Message)handle;
	MPI_Status status = {0};
	int code = OURS(MPI_Mrecv(buf, room.count, room.type, &message, &status));
	mpiguard_span_free(room);
	return mpiguard_status_of(code, &status);
}

mpiguard_status mpiguard_mrecv(mpiguard_handle message, char *buf, int64_t count, int type) {
	mpiguard_span room = mpiguard_guarded_room_of(&buf, count, type);
	return receive_matched(message, buf, room);
}

mpiguard_status mpiguard_recv_any(MPI_Comm comm, char *buf, int64_t count, int type, int source, int tag) {
	// A probe costs less than a guard, and a message that is known to fit may still be copied only once.
	if (probes_first(source) || (mpiguard_has(MPIGUARD_OVERRUNS) && source != MPIGUARD_PROC_NULL)) {
		mpiguard_handle message;
		mpiguard_status probed = mpiguard_probe((mpiguard_handle)comm, source, tag, NULL, &message);
		if (probed.code != MPI_SUCCESS) return probed;
		int size;
		MPI_Type_size(mpiguard_type(type), &size);
		mpiguard_span room = probed.bytes <= count * size ? mpiguard_room_of(&buf, count, type) : mpiguard_guarded_room_of(&buf, count, type);
		probed.code = receive_matched(message, buf, room).code;
		return probed;
	}
	MPI_Status status = {0};
	mpiguard_span span = mpiguard_room_of(&buf, count, type);
	int code = blocking_receive(comm, buf, span, source, tag, &status);
	mpiguard_span_free(span);
	return mpiguard_status_of(code, &status);
}

void mpiguard_post_any(MPI_Comm comm, int mode, char *buf, int64_t count, int type, int peer, int tag, mpiguard_request *made) {
	int receives = mode & MPIGUARD_RECEIVING, persistent = (mode & MPIGUARD_PERSISTENT) != 0, found = 0, code;
	int synchronous = mode & MPIGUARD_SYNCHRONOUS, hides = mode & MPIGUARD_TO_SELF && mpiguard_hides_truncation(count, type);
	mpiguard_span span = receives ? mpiguard_guarded_room_of(&buf, count, type) : mpiguard_span_of(count, type);
	mpiguard_handle message;
	mpiguard_status probed = {0};
	// A probe that finds nothing can bring the message in.
	for (int i = 0; i < 2 && mode == MPIGUARD_RECEIVING && !found && probes_first(peer); i++)
		probed = mpiguard_probe((mpiguard_handle)comm, peer, tag, &found, &message);

	MPI_Request request = MPI_REQUEST_NULL;
#define POST(call) OURS((call)(buf, span.count, span.type, mpiguard_rank(peer), mpiguard_tag(tag), comm, &request))
	if (found) code = OURS(MPI_Imrecv(buf, span.count, span.type, &(MPI_Message){(MPI_Message)message}, &request));
	else if (receives) code = POST(persistent ? MPI_Recv_init : MPI_Irecv);
	else if (persistent) code = POST(synchronous || hides ? MPI_Ssend_init : MPI_Send_init);
	else if (hides && !synchronous) code = mpiguard_send_copy(comm, buf, count, type, peer, tag);
	else code = POST(synchronous ? MPI_Issend : MPI_Isend);
	mpiguard_span_free(span);
	mpiguard_posted(made, code, request, receives, persistent);
	if (found) made->bytes = probed.bytes;
}

// MPI_Sendrecv in its parts, so that *record can tell a hang report which half is stuck.
void mpiguard_sendrecv(mpiguard_handle comm, int mode, char *out, int64_t out_count, int out_type, int dest, int out_tag,
	char *in, int64_t in_count, int in_type, int source, int in_tag, uint64_t *record, uint64_t sending, mpiguard_status *result) {
	MPI_Status status = {0};
	mpiguard_request incoming, outgoing;
	mpiguard_post(comm, MPIGUARD_RECEIVING, in, in_count, in_type, source, in_tag, &incoming);
	if (incoming.code != MPI_SUCCESS) {
		*result = mpiguard_status_of(incoming.code, &status);
		return;
	}
	mpiguard_post(comm, mode, out, out_count, out_type, dest, out_tag, &outgoing);
	MPI_Request receive = (MPI_Request)incoming.handle, send = (MPI_Request)outgoing.handle;
	if (outgoing.code == MPI_SUCCESS) incoming.code = wait_for((MPI_Comm)comm, &receive, &status);
	if (receive != MPI_REQUEST_NULL) { // It must not outlive its buffer.
		OURS(mpiguard_cancel_between_matches(MPI_Cancel, &receive));
		OURS(MPI_Wait(&receive, MPI_STATUS_IGNORE));
	}
	__atomic_store_n(record, sending, __ATOMIC_RELEASE);
	if (outgoing.code == MPI_SUCCESS) outgoing.code = wait_for((MPI_Comm)comm, &send, MPI_STATUS_IGNORE);
	if (source == MPIGUARD_PROC_NULL) status.MPI_SOURCE = MPI_PROC_NULL;
	*result = mpiguard_status_of(incoming.code != MPI_SUCCESS ? incoming.code : outgoing.code, &status);
	if (incoming.bytes > result->bytes) result->bytes = incoming.bytes;
}

// Blocks if found is null, and matches the message if message is not.
mpiguard_status mpiguard_probe_once(mpiguard_handle handle, int source, int tag, int *found, mpiguard_handle *message) {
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
