// What the wrappers know of foreign code's MPI calls. Go reads it, and is never called from here:
// foreign code may have promised cgo not to call back.
#pragma once
#include "../native/shim.h"
#include "../native/signals.h"

#include <sched.h>

#define MPIGUARD_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define MPIGUARD_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

// A mutex would cost twice as much as this spin lock, which nobody holds for long.
static inline void mpiguard_lock(char *locked) {
	while (__atomic_test_and_set(locked, __ATOMIC_ACQUIRE)) sched_yield();
}

static inline void mpiguard_unlock(char *locked) { __atomic_clear(locked, __ATOMIC_RELEASE); }

// mpiguard_sees says that the wrappers are in force.
extern int mpiguard_sees;
// The wrappers set these for a call that communicates, and Go clears mpiguard_progressed.
extern int mpiguard_used, mpiguard_progressed;
// mpiguard_losses counts the calls that have failed for a death or a revocation.
extern int mpiguard_losses;

// The role of a call is what it does, which a nonblocking one does by a request. call.c relies on the order.
enum {
	MPIGUARD_SENDS,
	MPIGUARD_RECEIVES,
	MPIGUARD_EXCHANGES,
	MPIGUARD_WORKS, // moves data, and waits for no rank that we could name
	MPIGUARD_COLLECTS, // is a collective
	MPIGUARD_FREES,
	MPIGUARD_STARTS,
	MPIGUARD_WAITS_FOR_ALL,
	MPIGUARD_WAITS_FOR_ANY,
	MPIGUARD_TESTS,
	MPIGUARD_DROPS, // frees a request
	MPIGUARD_NAMES, // names a communicator
	MPIGUARD_CALLS_BACK, // sets or deletes an attribute
	MPIGUARD_INITS, // starts MPI, so the threads that it starts are the library's
};

// The rows of calls.h.
typedef struct {
	const char *name;
	int role;
	uint32_t kind; // mpiguard_kind_of its name
} mpiguard_row;

extern mpiguard_row mpiguard_rows[];
extern const int mpiguard_row_count;
static inline mpiguard_row *mpiguard_row_table(void) { return mpiguard_rows; }
uint32_t mpiguard_kind_of(const char *name);

// The collectives of an object. Go writes the first two fields, as audit.Account does its own.
typedef struct {
	uint64_t ours, our_outline;
	// version is twice the number of foreign collectives, plus one during the next. Their
	// sums are in theirs[version / 2 % 2], so that a reader never gets half of an update.
	uint64_t version;
	struct {
		uint64_t outline, places;
	} theirs[2];
} mpiguard_collectives;

enum { MPIGUARD_NAME = 96 };

// A communicator, window or file. Its memory is reused but never released, so a stale pointer is safe to read.
typedef struct mpiguard_object {
	mpiguard_handle handle;
	struct mpiguard_object *next, *next_freed;
	uint64_t id, scope;
	int kind, rank, size, holders;
	// compared says that all members count its collectives, and in_go that a Go object compares them.
	int compared, in_go;
	// world_ranks holds one more than each member's, once that was needed.
	int in_world_order, *world_ranks;
	// Revoking it would crash a member that is still making it. So unless all have met since, the first few revocations after its first use skip it.
	int revocations_to_skip, used;
	int made_by; // a row, or -1
	uintptr_t maker;
	char name[MPIGUARD_NAME];
	mpiguard_collectives collectives;
} mpiguard_object;

enum { MPIGUARD_ANY = -1, MPIGUARD_NOBODY = -2 };

// A call in progress, or the one that has made a request.
typedef struct {
	mpiguard_object *object; // null if we do not know it
	uint64_t id, sequence;
	uintptr_t caller;
	int64_t bytes;
	int row, role, peer, tag; // the peer is a world rank
	int op;                   // our number for a predefined operation
	int is_long;              // a collective may take time once all members have entered it
} mpiguard_step;

// Where a goroutine has left its stack for C.
typedef struct {
	uintptr_t top, depth;
} mpiguard_go_stack;

typedef struct {
	mpiguard_handle handle;
	int done;
} mpiguard_awaited;

// A thread that has made a call. Its memory is reused too.
typedef struct mpiguard_caller {
	struct mpiguard_caller *next;
	int taken;
	uint64_t version; // odd while the thread is in the call that step shows
	// send_half is the send of an exchange, whose step is its receive.
	mpiguard_step step, send_half;
	// entry is where Go's runtime has entered C, or null on a thread of C's own.
	uintptr_t *entry;
	mpiguard_go_stack stack;
	// These are the requests of a wait.
	mpiguard_awaited *awaited;
	int count, room;
} mpiguard_caller;

// callers.c
enum { MPIGUARD_GO_FRAMES = 48 };

// A copy of a thread's call in progress, which stays valid when the thread goes on.
typedef struct {
	mpiguard_step step, send_half;
	uint64_t version;
	int in_go, unknown; // the number of its requests that we do not know
	uintptr_t frames[MPIGUARD_GO_FRAMES];
} mpiguard_call_copy;

// These count the live threads of C's own that have called MPI, and those that foreign code has started.
extern int mpiguard_callers_in_c, mpiguard_threads_in_c;
mpiguard_caller *mpiguard_callers(void);
mpiguard_caller *mpiguard_take_caller(void);
void mpiguard_find_entry(mpiguard_caller *);
void mpiguard_note_stack(mpiguard_caller *);
int mpiguard_go_frames(mpiguard_go_stack, uintptr_t *frames, int room);
int mpiguard_copy_call(mpiguard_caller *, mpiguard_call_copy *, mpiguard_step *requests, int room);

// objects.c
typedef struct {
	uint64_t id, entered;
} mpiguard_position;

static inline uint64_t mpiguard_mix(uint64_t digest, uint64_t word) {
	digest = (digest ^ word) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 29;
}

mpiguard_object *mpiguard_find(int kind, mpiguard_handle);
int mpiguard_world_rank(mpiguard_object *, int rank);
void mpiguard_add_child(const mpiguard_step *making, int kind, mpiguard_handle, int same_members, const char *name, int met);
void mpiguard_forget(mpiguard_object *);
void mpiguard_release(mpiguard_object *);
mpiguard_object *mpiguard_hold(int kind, mpiguard_handle, uint64_t id, int rank, int size, int in_world_order, int compared);
int mpiguard_positions(mpiguard_position *, int room);
void mpiguard_compare_none(void);
uint64_t mpiguard_checksum(int of_outlines);
void mpiguard_revoke_scope(uint64_t scope);
// mpiguard_out_of_step says that a collective has failed on a communicator that mpiguard_checksum covers.
extern int mpiguard_out_of_step;

// requests.c
void mpiguard_add_request(MPI_Request, const mpiguard_step *, int persistent);
void mpiguard_start_requests(int count, const MPI_Request *);
uint64_t mpiguard_await_requests(mpiguard_caller *, int count, const MPI_Request *);
int mpiguard_end_requests(mpiguard_caller *, int count, const int *indices, uint64_t posts, int drop);
int mpiguard_find_request(mpiguard_handle, mpiguard_step *);
int mpiguard_list_requests(mpiguard_caller *, mpiguard_step *, int room, int *unknown);

// self.c
void mpiguard_note_self_attribute(int key, uintptr_t caller);
void mpiguard_delete_self_attributes(void);

// log.c
enum { MPIGUARD_LOG = 1024, MPIGUARD_LOG_FRAMES = 8 };

typedef struct {
	uint64_t number, state;
	int64_t start, end;
	uintptr_t thread;
	mpiguard_step step, request;
	uintptr_t frames[MPIGUARD_LOG_FRAMES];
} mpiguard_logged;

// Calls from one site that have left the log before Go took them. If mixed is set, they are from several.
typedef struct {
	mpiguard_logged first;
	int64_t count, bytes, time, end;
	int mixed;
} mpiguard_sum;

// mpiguard_log_pipe is -1 without a recorder. The next call writes to it if mpiguard_log_asleep is set.
extern int mpiguard_log_pipe, mpiguard_log_asleep, mpiguard_sums_used;
extern uint64_t mpiguard_log_count;
uint64_t mpiguard_log_begin(mpiguard_caller *);
void mpiguard_log_end(uint64_t number);
int mpiguard_log_take(uint64_t number, mpiguard_logged *);
int64_t mpiguard_log_end_of(uint64_t number);
int mpiguard_take_sum(mpiguard_sum *);

// abort.c
enum { MPIGUARD_C_FRAMES = 24 };

typedef struct {
	int code;
	uintptr_t c_frames[MPIGUARD_C_FRAMES], go_frames[MPIGUARD_GO_FRAMES];
} mpiguard_abort_call;

// mpiguard_abort_pipe is -1 unless Go listens. A caller of MPI_Abort gives Go mpiguard_abort_wait milliseconds to end the job.
extern int mpiguard_abort_pipe, mpiguard_abort_wait;
void mpiguard_report_abort(int code, int in_library);
