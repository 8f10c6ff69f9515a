#include "errors.h"
#include "request.h"

// How long a wait stays in C before Go looks at its context.
enum { SPIN_NANOSECONDS = 100000, TESTS_PER_CLOCK_READ = 32, TESTS_PER_NAP = 16 };

static void take_status(mpiguard_request *r, int code, const MPI_Status *theirs) {
	mpiguard_status status = mpiguard_status_of(code, theirs);
	r->code = code;
	r->source = status.source;
	r->tag = status.tag;
	if (status.bytes > r->bytes) r->bytes = status.bytes;
}

static void fail(mpiguard_request *r, int code) {
	r->code = code;
	r->done = 1;
	MPI_Request request = (MPI_Request)r->handle;
	int class = 0;
	MPI_Error_class(code, &class);
	if (request != MPI_REQUEST_NULL && class == MPI_ERR_PROC_FAILED_PENDING) { // It is still posted.
		MPI_Status status = {0};
		int withdrawn = 1;
		OURS(mpiguard_cancel_between_matches(MPI_Cancel, &request));
		int late = OURS(MPI_Wait(&request, &status));
		if (late == MPI_SUCCESS) MPI_Test_cancelled(&status, &withdrawn);
		else MPI_Error_class(late, &class);
		r->handle = (mpiguard_handle)request;
		if (!withdrawn || class != MPI_ERR_PROC_FAILED_PENDING) take_status(r, late, &status); // A message came first.
		r->cancelled &= withdrawn;
		if (r->code == MPI_SUCCESS) return;
	}
	// Libraries differ on whether a failed persistent request lives on.
	if (request != MPI_REQUEST_NULL && r->receives) OURS(MPI_Request_free(&request));
	r->handle = 0;
}

// One request at a time: MPI_Waitall can hang after a failure, and blames the wrong object.
static int test(mpiguard_request *r) {
	MPI_Request request = (MPI_Request)r->handle;
	MPI_Status status = {0};
	int done = 0, code = OURS(MPI_Test(&request, &done, r->receives ? &status : MPI_STATUS_IGNORE));
	if (!done && code == MPI_SUCCESS) return 0;
	r->handle = (mpiguard_handle)request;
	r->done = 1;
	if (r->receives) take_status(r, MPI_SUCCESS, &status);
	if (r->cancelled) {
		MPI_Test_cancelled(&status, &done);
		r->cancelled = done;
	}
	if (code != MPI_SUCCESS) fail(r, code);
	return 1;
}

// Tests r until it is done or the deadline passes. A quick success reads no clock.
static int spin(mpiguard_request *r, int64_t *deadline) {
	for (int tests = 1; !test(r); tests++) {
		if (tests % TESTS_PER_CLOCK_READ) continue;
		if (!*deadline) *deadline = mpiguard_now() + SPIN_NANOSECONDS;
		else if (mpiguard_now() > *deadline) return 0;
	}
	return 1;
}

void mpiguard_advance(mpiguard_request *requests, int n, int steps) {
	mpiguard_request *end = requests + n;
	for (mpiguard_request *r = requests; steps & MPIGUARD_START && r < end; r++) {
		if (!r->persistent) continue; // It has been posted anew instead.
		MPI_Request request = (MPI_Request)r->handle;
		int code = OURS(MPI_Start(&request));
		r->handle = (mpiguard_handle)request;
		r->bytes = r->code = r->done = r->cancelled = 0;
		if (code != MPI_SUCCESS) fail(r, code);
	}
	if (!(steps & MPIGUARD_TEST)) return;

	int64_t deadline = 0;
	int spinning = steps & MPIGUARD_SPIN;
	for (mpiguard_request *r = requests; r < end; r++)
		if (!r->done && !(spinning ? spin(r, &deadline) : test(r))) spinning = 0;
}

void mpiguard_test_between_naps(mpiguard_request *r, int64_t nap, int64_t span) {
	for (int64_t deadline = mpiguard_now() + span; !r->done && mpiguard_now() < deadline;) {
		for (int i = 0; i < TESTS_PER_NAP; i++)
			if (test(r)) return;
		nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
	}
}

int mpiguard_cancel(mpiguard_request *r) {
	MPI_Request request = (MPI_Request)r->handle;
	r->cancelled = 1;
	return OURS(mpiguard_cancel_between_matches(MPI_Cancel, &request));
}

int mpiguard_request_free(mpiguard_request *r) {
	MPI_Request request = (MPI_Request)r->handle;
	r->handle = 0;
	if (!request || request == MPI_REQUEST_NULL) return MPI_SUCCESS;
	if (!r->done && mpiguard_has(MPIGUARD_ABORTS_AFTER_FREE)) return MPI_SUCCESS;
	if (r->persistent != MPIGUARD_SCHEDULED || !r->done) return OURS(MPI_Request_free(&request));
	mpiguard_free_with_schedule(request);
	return MPI_SUCCESS;
}
