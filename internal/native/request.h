#pragma once
#include "shim.h"

typedef struct {
	mpiguard_handle handle;
	mpiguard_status status;
	char receives, done;
	char remainder; // the bits of a length that a whole number of elements leaves clear
	char cancelled; // on the way in, a cancel was asked for; once done, it succeeded
} mpiguard_request;

enum { MPIGUARD_START = 1, MPIGUARD_TEST = 2, MPIGUARD_SPIN = 4 };

void mpiguard_advance(mpiguard_request *requests, int n, int steps);
int mpiguard_cancel(mpiguard_request *request);
int mpiguard_request_free(mpiguard_request *request);
