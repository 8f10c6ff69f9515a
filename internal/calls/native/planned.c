// Both ends of a planned message know its length, so its receive needs no guard against truncation.
#include "planned.h"

// The datatype lives only as long as its request, so that a plan which is never freed leaks nothing in the library.
static int describe(const mpiguard_planned *m, mpiguard_span *span) {
	*span = mpiguard_span_of(m->row, MPIGUARD_UINT8);
	for (int i = m->loops - 1; i >= 0; i--) {
		MPI_Datatype outer;
		TRY(MPI_Type_create_hvector(m->counts[i], span->count, m->strides[i], span->type, &outer));
		mpiguard_span_free(*span);
		*span = (mpiguard_span){1, 1, outer};
	}
	return m->loops ? OURS(MPI_Type_commit(&span->type)) : MPI_SUCCESS;
}

void mpiguard_post_planned(mpiguard_handle handle, const mpiguard_planned *messages, mpiguard_request *requests, int n) {
	MPI_Comm comm = (MPI_Comm)handle;
	for (int i = 0; i < n; i++) {
		const mpiguard_planned *m = &messages[i];
		MPI_Request request = MPI_REQUEST_NULL;
		mpiguard_span span;
		int receives = m->mode == MPIGUARD_RECEIVING, code = describe(m, &span);
#define POST(call) OURS((call)((void *)m->address, span.count, span.type, m->peer, 0, comm, &request))
		if (code == MPI_SUCCESS) code = receives ? POST(MPI_Irecv) : POST(m->mode == MPIGUARD_SYNCHRONOUS ? MPI_Issend : MPI_Isend);
		mpiguard_span_free(span);
		mpiguard_posted(&requests[i], code, request, receives, 0);
	}
}
