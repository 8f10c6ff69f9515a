// Faults of MPI libraries that are cured in C. quirks_table.go lists them all.
#pragma once

// The header decides only what handles and statuses look like.
#define MPIGUARD_ABI_MPICH 0
#define MPIGUARD_ABI_OPEN_MPI 1
#define MPIGUARD_ABI_STANDARD 2

#if defined(MPI_ABI_VERSION) && MPI_ABI_VERSION > 0
#define MPIGUARD_ABI MPIGUARD_ABI_STANDARD
#elif defined(OPEN_MPI)
#define MPIGUARD_ABI MPIGUARD_ABI_OPEN_MPI
#if __has_include(<mpi-ext.h>) && OMPI_MAJOR_VERSION >= 5
#include <mpi-ext.h>
#elif __has_include(<mpi/mpi-ext.h>) && OMPI_MAJOR_VERSION >= 5
#include <mpi/mpi-ext.h>
#endif
#else
#define MPIGUARD_ABI MPIGUARD_ABI_MPICH
#endif

// The faults whose cure takes code. The library that is loaded decides which it has.
enum {
	MPIGUARD_CLIPS_TO_SELF = 1 << 0,
	MPIGUARD_SATURATES = 1 << 1,
	MPIGUARD_SHORT_PATHS = 1 << 2,
	MPIGUARD_LOSES_WRITE_ERRORS = 1 << 3,
	MPIGUARD_MISALIGNS_WINDOWS = 1 << 4,
	MPIGUARD_HANGS_IN_DISCONNECT = 1 << 5,
	MPIGUARD_SIGNS_UNSIGNED = 1 << 6,
	MPIGUARD_CRASHES_IN_PLACE = 1 << 7,
	MPIGUARD_CRASHES_ON_LEAKS = 1 << 8,
	MPIGUARD_LEAVES_AT_EXIT = 1 << 9,
	MPIGUARD_ABORTS_UNDER_LOCK = 1 << 10,
	MPIGUARD_READS_PREFIXES = 1 << 11,
	MPIGUARD_HIDES_REVOCATION = 1 << 12,
	MPIGUARD_ABORTS_BY_ITSELF = 1 << 13,
	MPIGUARD_CLIPS_WILDCARDS = 1 << 14,
	MPIGUARD_CLIPS_EARLY_MESSAGES = 1 << 15,
	MPIGUARD_CRASHES_IN_OWN_SWAP = 1 << 16,
	MPIGUARD_MAKES_ONE_WINDOW_AT_A_TIME = 1 << 17,
	MPIGUARD_HAS_ONE_RECEIVE_LIST = 1 << 18,
	MPIGUARD_MIXES_UP_PERSISTENT = 1 << 19,
	MPIGUARD_SHARES_SESSION_FOLDER = 1 << 20,
	MPIGUARD_OVERRUNS = 1 << 21, // Init clears it if no rank can overrun a receive.
	MPIGUARD_SHARES_WINDOW_FILES = 1 << 22,
	MPIGUARD_NEEDS_EQUAL_LEVELS = 1 << 23,
	MPIGUARD_LEAKS_PERSISTENT = 1 << 24,
	MPIGUARD_KEEPS_SCHEDULES = 1 << 25,
	MPIGUARD_ABORTS_AFTER_FREE = 1 << 26,
	MPIGUARD_CANCELS_MATCHED = 1 << 27,
	MPIGUARD_SLEEPS_ALONE = 1 << 28,
	MPIGUARD_ABORTS_FOR_LOST_PEER = 1 << 29,
};

extern uint32_t mpiguard_quirks;

static inline int mpiguard_has(uint32_t fault) { return (mpiguard_quirks & fault) != 0; }

// MPICH declares ULFM's calls too, but no job survives a death there.
#if defined(OMPI_HAVE_MPI_EXT_FTMPI)
#define MPIGUARD_ULFM 1
#else
#define MPIGUARD_ULFM 0
#endif

const void *mpiguard_open_mpi_parameter(const char *name);
int mpiguard_ucx_version(void);
void mpiguard_quiet_ucx(void);
int mpiguard_hides_truncation(int64_t count, int type);
int mpiguard_send_copy(MPI_Comm comm, const char *buf, int count, int type, int dest, int tag);
int mpiguard_sees_schedules(void);
void mpiguard_free_with_schedule(MPI_Request request);
extern int mpiguard_skips_disconnects;
void mpiguard_run_library_exit_handlers(void);
void mpiguard_evict_ucx_handlers(void);
int mpiguard_is_library_code(void *address);

// These are in cancel.c. The first must follow MPI_Init.
void mpiguard_guard_matches(void);
int mpiguard_cancel_between_matches(int (*library_cancel)(MPI_Request *), MPI_Request *request);

extern MPI_Op mpiguard_float_min, mpiguard_float_max;

int mpiguard_make_reductions(void);
MPI_Op mpiguard_integer_reduction(MPI_Op op, MPI_Datatype type);
int mpiguard_accumulate(char *buf, int64_t count, int type, int target, int64_t at, int op, MPI_Win win);
