#pragma once
#include "shim.h"

typedef struct {
	mpiguard_handle handle;
	int64_t bytes; // before it is done, the length of a message that was matched by a probe
	int code, source, tag;
	char receives, persistent, done;
	char cancelled; // before it is done, a cancel was asked for; afterwards, it has succeeded
} mpiguard_request;

// The field persistent has this value in a request that holds a schedule of Open MPI's libnbc.
enum { MPIGUARD_SCHEDULED = 2 };

enum { MPIGUARD_START = 1, MPIGUARD_TEST = 2, MPIGUARD_SPIN = 4 };

// Fills in what the call that makes a request has given.
static inline void mpiguard_posted(mpiguard_request *r, int code, MPI_Request request, int receives, int persistent) {
	int failed = code != MPI_SUCCESS;
	*r = (mpiguard_request){failed ? 0 : (mpiguard_handle)request, .code = code, .receives = receives, .persistent = persistent, .done = persistent || failed};
}

void mpiguard_advance(mpiguard_request *requests, int n, int steps);
void mpiguard_test_between_naps(mpiguard_request *r, int64_t nap, int64_t span);
int mpiguard_cancel(mpiguard_request *request);
int mpiguard_request_free(mpiguard_request *request);
