// The C side of package native: MPI's handles, constants and macros as plain integers.
#pragma once

#if __has_include(<mpi.h>)
#include <mpi.h>
#elif __has_include(<mpi/mpi.h>)
#include <mpi/mpi.h>
#else
#error "mpiguard needs MPI's headers: install libopenmpi-dev or libmpich-dev, or set CGO_CFLAGS=-I<prefix>/include and CGO_LDFLAGS=-L<prefix>/lib"
#endif

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include "quirks.h"

// A handle is a pointer in Open MPI, and an int in MPICH. Zero is no object.
typedef uintptr_t mpiguard_handle;

enum { MPIGUARD_COMM, MPIGUARD_WIN, MPIGUARD_FILE };

// These lie far below zero, so that no slip in rank arithmetic lands on one.
enum {
	MPIGUARD_ANY_SOURCE = -(1 << 30) - 1,
	MPIGUARD_PROC_NULL = -(1 << 30) - 2,
	MPIGUARD_ANY_TAG = -(1 << 30) - 3,
	MPIGUARD_UNDEFINED = -(1 << 30) - 4,
};

typedef struct {
	int64_t bytes;
	int code, source, tag;
} mpiguard_status;

// What our native error handler, in object.c, and the overrides know about a thread.
typedef struct {
	int ours;       // the MPI call in progress is ours
	int code;       // the error that the library has passed to that handler
	int in_handler; // a foreign call's failure is being handled in Go
	int scheduled;  // Open MPI's libnbc has been given a schedule
} mpiguard_thread_state;

extern __thread mpiguard_thread_state mpiguard_thread __attribute__((tls_model("initial-exec")));

static inline int mpiguard_end(int code) {
	mpiguard_thread.ours = 0;
	// MPICH 5 returns MPI_SUCCESS once a native handler has run.
	return code != MPI_SUCCESS ? code : mpiguard_thread.code;
}

// OURS makes an MPI call whose failure is returned instead of dispatched.
#define OURS(call) (mpiguard_thread.ours = 1, mpiguard_thread.code = 0, mpiguard_end(call))

// TRY returns from the enclosing function if the call fails.
#define TRY(call) \
	do { \
		int code_ = OURS(call); \
		if (code_ != MPI_SUCCESS) return code_; \
	} while (0)

// The result of a call that makes an object.
typedef struct {
	mpiguard_handle handle;
	int code;
} mpiguard_made;

// Hands Go the communicator that a call has stored in *comm, and makes it return its errors. MPI_COMM_NULL becomes zero.
static inline mpiguard_made mpiguard_made_comm(int code, const MPI_Comm *comm) {
	if (code != MPI_SUCCESS || *comm == MPI_COMM_NULL) return (mpiguard_made){0, code};
	return (mpiguard_made){(mpiguard_handle)*comm, OURS(MPI_Comm_set_errhandler(*comm, MPI_ERRORS_RETURN))};
}

// Reads the monotonic clock, in nanoseconds.
static inline int64_t mpiguard_now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

// Under ULFM, a call that a revocation cuts short can claim success.
static inline int mpiguard_unless_revoked(int code, MPI_Comm comm) {
#if MPIGUARD_ULFM
	int revoked = 0;
	if (mpiguard_has(MPIGUARD_HIDES_REVOCATION) && code == MPI_SUCCESS) MPIX_Comm_is_revoked(comm, &revoked);
	if (revoked) return MPI_ERR_REVOKED;
#endif
	return code;
}

// Under ULFM, a collective that has lost a member can claim success too.
static inline int mpiguard_unless_lost(int code, MPI_Comm comm) {
#if MPIGUARD_ULFM
	MPI_Group failed;
	int dead = 0;
	if (mpiguard_has(MPIGUARD_HIDES_REVOCATION) && code == MPI_SUCCESS && MPIX_Comm_get_failed(comm, &failed) == MPI_SUCCESS) {
		MPI_Group_size(failed, &dead);
		MPI_Group_free(&failed);
	}
	if (dead) return MPI_ERR_PROC_FAILED;
#endif
	return mpiguard_unless_revoked(code, comm);
}

// The scalars, by their codes in element.go, and sets of them.
enum { MPIGUARD_UINT8 = 4, MPIGUARD_INTEGER_TYPES = 8, MPIGUARD_BOOL = 12 };
enum {
	MPIGUARD_INTEGERS = (1 << MPIGUARD_INTEGER_TYPES) - 1,
	MPIGUARD_REALS = (4 << MPIGUARD_INTEGER_TYPES) - 1,
	MPIGUARD_NUMBERS = (1 << MPIGUARD_BOOL) - 1,
	MPIGUARD_TRUTHS = MPIGUARD_INTEGERS | 1 << MPIGUARD_BOOL,
};

// Each operation, the library's name for it, and the scalars that it reduces. The order is public.
#define MPIGUARD_OPERATIONS(ROW) \
	ROW(Sum, MPI_SUM, MPIGUARD_NUMBERS) \
	ROW(Prod, MPI_PROD, MPIGUARD_NUMBERS) \
	ROW(Min, MPI_MIN, MPIGUARD_REALS) \
	ROW(Max, MPI_MAX, MPIGUARD_REALS) \
	ROW(LogicalAnd, MPI_LAND, MPIGUARD_TRUTHS) \
	ROW(LogicalOr, MPI_LOR, MPIGUARD_TRUTHS) \
	ROW(LogicalXor, MPI_LXOR, MPIGUARD_TRUTHS) \
	ROW(BitAnd, MPI_BAND, MPIGUARD_INTEGERS) \
	ROW(BitOr, MPI_BOR, MPIGUARD_INTEGERS) \
	ROW(BitXor, MPI_BXOR, MPIGUARD_INTEGERS) \
	ROW(Replace, MPI_REPLACE, 0) \
	ROW(NoOp, MPI_NO_OP, 0)

#define MPIGUARD_NUMBER(name, ...) MPIGUARD_##name,
// Our own forms of Min and Max follow the library's operations.
enum { MPIGUARD_NO_OPERATION, MPIGUARD_OPERATIONS(MPIGUARD_NUMBER) MPIGUARD_FLOAT_MIN, MPIGUARD_FLOAT_MAX };

typedef struct {
	const char *name;
	int scalars;
} mpiguard_operation;

extern const mpiguard_operation mpiguard_operations[MPIGUARD_FLOAT_MIN];
extern const MPI_Datatype mpiguard_types[];
extern const MPI_Op mpiguard_ops[];

static inline MPI_Datatype mpiguard_type(int type) { return mpiguard_types[type]; }
static inline MPI_Op mpiguard_op(int op) { return mpiguard_ops[op]; }

// A count and a type that together cover any number of elements.
typedef struct {
	int count, derived;
	MPI_Datatype type;
} mpiguard_span;

__attribute__((cold)) mpiguard_span mpiguard_long_span(int64_t count, MPI_Datatype element);

static inline mpiguard_span mpiguard_span_of(int64_t count, int type) {
	return count <= INT_MAX ? (mpiguard_span){(int)count, 0, mpiguard_type(type)} : mpiguard_long_span(count, mpiguard_type(type));
}

// A receive always has room for a byte, or some libraries would drop a message without a word.
static inline mpiguard_span mpiguard_room_of(char **buf, int64_t count, int type) {
	static char spare;
	if (count) return mpiguard_span_of(count, type);
	*buf = &spare;
	return (mpiguard_span){1, 0, MPI_BYTE};
}

static inline void mpiguard_span_free(mpiguard_span span) {
	if (span.derived) MPI_Type_free(&(MPI_Datatype){span.type});
}

// Reads the count where mpi.h shows it, which saves a call on every receive.
static inline int64_t mpiguard_bytes_in(const MPI_Status *status) {
#if MPIGUARD_ABI == MPIGUARD_ABI_OPEN_MPI
	return status->_ucount;
#elif MPIGUARD_ABI == MPIGUARD_ABI_MPICH && defined(MPICH_NUMVERSION)
	return (int64_t)((unsigned)status->count_hi_and_cancelled >> 1) << 32 | (unsigned)status->count_lo;
#else
	MPI_Count bytes = 0;
	MPI_Get_elements_x(status, MPI_BYTE, &bytes);
	return bytes;
#endif
}

static inline mpiguard_status mpiguard_status_of(int code, const MPI_Status *status) {
	if (status->MPI_SOURCE == MPI_PROC_NULL) return (mpiguard_status){0, code, MPIGUARD_PROC_NULL, MPIGUARD_ANY_TAG};
	return (mpiguard_status){mpiguard_bytes_in(status), code, status->MPI_SOURCE, status->MPI_TAG};
}

static inline int mpiguard_rank(int rank) {
	return rank == MPIGUARD_ANY_SOURCE ? MPI_ANY_SOURCE : rank == MPIGUARD_PROC_NULL ? MPI_PROC_NULL : rank;
}

static inline int mpiguard_tag(int tag) { return tag == MPIGUARD_ANY_TAG ? MPI_ANY_TAG : tag; }
