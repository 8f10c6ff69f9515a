// One foreign call, from its wrapper's start to its end.
#pragma once
#include "interpose.h"

typedef struct {
	int64_t count;
	MPI_Datatype type;
} mpiguard_data;

typedef struct {
	int peer, tag;
	mpiguard_data data;
} mpiguard_send;

// The object that a call makes or names.
typedef struct {
	void *handle;
	int kind, same_members;
	const char *name;
} mpiguard_making;

// The requests that a call is given, and how it tells which are done: all, unless the flag or the indices say otherwise.
typedef struct {
	int count;
	MPI_Request *list;
	int *flag, *indices, *done_count;
} mpiguard_given;

// What a row of calls.h says of a call. Each field may be zero. At more than 80 bytes, GCC would take far longer to clear it.
typedef struct {
	uint8_t row, kind, is_long, persistent;
	int root;
	mpiguard_handle handle;
	int peer, tag;
	MPI_Op *op; // which may be replaced
	mpiguard_data data;
	union {
		const mpiguard_data *at_root; // It stands for data on the root, where only that side counts.
		const mpiguard_send *send;    // the other half of an exchange
	};
	MPI_Request *made_request;
	const mpiguard_making *making;
	const mpiguard_given *given;
} mpiguard_call;

// This is set during a wrapped call, whose own calls of MPI are no foreign code's.
extern __thread int mpiguard_inside __attribute__((tls_model("initial-exec")));

static inline int mpiguard_is_foreign(void) { return !(mpiguard_thread.ours | mpiguard_inside) && __atomic_load_n(&mpiguard_sees, __ATOMIC_RELAXED); }

// What mpiguard_begin_call leaves for the end of the call. self is null for a call that is not watched.
typedef struct {
	mpiguard_caller *self;
	uint64_t posts, logged;
} mpiguard_call_state;

void mpiguard_begin_call(const mpiguard_call *, uintptr_t caller, mpiguard_call_state *);
void mpiguard_end_call(const mpiguard_call *, mpiguard_call_state *, int code);
// This also runs if a handler throws an exception through the call.
void mpiguard_leave_call(mpiguard_call_state *);
