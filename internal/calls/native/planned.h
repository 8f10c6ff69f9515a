#pragma once
#include "message.h"

enum { MPIGUARD_PLANNED_LOOPS = 3 };

// A message of rows of bytes, which lie in nested loops. The outermost loop comes first.
typedef struct {
	uintptr_t address;
	int64_t row, strides[MPIGUARD_PLANNED_LOOPS];
	int counts[MPIGUARD_PLANNED_LOOPS], loops, peer, mode;
} mpiguard_planned;

void mpiguard_post_planned(mpiguard_handle comm, const mpiguard_planned *messages, mpiguard_request *requests, int n);
