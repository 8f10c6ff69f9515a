// What a wrapper does before and after the library's call.
#include "call.h"
#include "calls.h"

#include <stdio.h>
#include <unistd.h>

int mpiguard_sees, mpiguard_used, mpiguard_progressed, mpiguard_losses;
__thread int mpiguard_inside;
static __thread mpiguard_caller *this_thread __attribute__((tls_model("initial-exec")));

#define LIST(name, role, ...) {#name, MPIGUARD_##role},
mpiguard_row mpiguard_rows[] = {COUNTED_CALLS(LIST) OTHER_CALLS(LIST)};
const int mpiguard_row_count = sizeof mpiguard_rows / sizeof *mpiguard_rows;

// The kind is the same for C's Reduce_scatter and Go's ReduceScatter.
uint32_t mpiguard_kind_of(const char *name) {
	uint64_t hash = 0;
	for (; *name; name++)
		if (*name != '_') hash = mpiguard_mix(hash, *name | 0x20);
	return hash;
}

__attribute__((constructor)) static void hash_names(void) {
	for (int i = 0; i < mpiguard_row_count; i++) mpiguard_rows[i].kind = mpiguard_kind_of(mpiguard_rows[i].name);
}

static mpiguard_caller *own_caller(void) { return this_thread ? this_thread : (this_thread = mpiguard_take_caller()); }

static void note_progress(void) {
	if (MPIGUARD_LOAD(mpiguard_progressed)) return; // So busy threads do not fight over it.
	MPIGUARD_STORE(mpiguard_used, 1);
	MPIGUARD_STORE(mpiguard_progressed, 1);
}

// A rank can post receives for ever without communicating, and a wait counts once a request completes.
static int communicates(const mpiguard_call *call, int role) { return role < MPIGUARD_WAITS_FOR_ALL && !(role == MPIGUARD_RECEIVES && call->made_request); }

static int64_t bytes_of(mpiguard_data data) {
	MPI_Count size = 0;
	if (data.count > 0 && data.type && data.type != MPI_DATATYPE_NULL) OURS(PMPI_Type_size_x(data.type, &size)); // The call itself reports a bad type.
	return data.count * size;
}

// Gives our number for a predefined operation, and 0 for any other.
static int number_of(MPI_Op op) {
	for (int i = 1; i < MPIGUARD_FLOAT_MIN; i++)
		if (mpiguard_op(i) == op) return i;
	return 0;
}

static int peer_of(mpiguard_object *object, int rank) {
	if (!object || rank == MPI_PROC_NULL) return MPIGUARD_NOBODY;
	return rank == MPI_ANY_SOURCE ? MPIGUARD_ANY : mpiguard_world_rank(object, rank);
}

static void begin_collective(const mpiguard_call *call, mpiguard_step *step) {
	enum { LONG_BYTES = 1 << 20 };
	mpiguard_object *object = step->object;
	step->bytes = bytes_of(call->at_root && object->rank == call->root ? *call->at_root : call->data);
	step->op = call->op ? number_of(*call->op) : 0;
	step->is_long = call->is_long || object->kind != MPIGUARD_COMM || step->bytes * object->size >= LONG_BYTES || (call->op && !step->op);
	// Another member may make this call from Go, which has its own operation where the library's is wrong.
	if (step->op && object->compared) *call->op = mpiguard_integer_reduction(*call->op, call->data.type);
	mpiguard_collectives *c = &object->collectives;
	step->sequence = MPIGUARD_LOAD(c->ours) + c->version / 2 + 1;
	// Freeing a communicator waits for nobody, so it is not counted, and the other two are the object's last collective.
	if (step->role == MPIGUARD_COLLECTS || object->kind != MPIGUARD_COMM) MPIGUARD_STORE(c->version, c->version | 1);
}

// The outline is that of audit.Signature. A call that has failed is not counted.
static void end_collective(const mpiguard_call *call, const mpiguard_step *step, int code) {
	mpiguard_object *object = step->object;
	mpiguard_collectives *c = &object->collectives;
	uint64_t made = c->version / 2;
	if (code == MPI_SUCCESS) {
		uint64_t place = mpiguard_mix(0, step->sequence);
		uint64_t what = (uint64_t)mpiguard_rows[step->row].kind << 32 | (uint64_t)call->root << 4 | step->op;
		MPIGUARD_STORE(c->theirs[(made + 1) % 2].outline, c->theirs[made % 2].outline + mpiguard_mix(mpiguard_mix(place, what), step->bytes));
		MPIGUARD_STORE(c->theirs[(made + 1) % 2].places, c->theirs[made % 2].places + place);
		made++;
	} else if (object->compared && !object->in_go && !object->scope) {
		MPIGUARD_STORE(mpiguard_out_of_step, 1);
	}
	MPIGUARD_STORE(c->version, 2 * made);
}

static void describe_message(mpiguard_step *step, int role, int peer, int tag, mpiguard_data data) {
	step->role = role;
	step->peer = peer_of(step->object, peer);
	step->tag = tag == MPI_ANY_TAG ? MPIGUARD_ANY : tag;
	step->bytes = bytes_of(data);
}

static void describe(const mpiguard_call *call, uintptr_t caller, mpiguard_caller *self) {
	mpiguard_object *object = call->handle ? mpiguard_find(call->kind, call->handle) : NULL;
	mpiguard_step *step = &self->step;
	int role = mpiguard_rows[call->row].role;
	*step = (mpiguard_step){object, object ? object->id : 0, 0, caller, 0, call->row, role, MPIGUARD_NOBODY, MPIGUARD_ANY};
	if (object && !object->used) MPIGUARD_STORE(object->used, 1);
	if (role == MPIGUARD_EXCHANGES) {
		self->send_half = *step;
		describe_message(&self->send_half, MPIGUARD_SENDS, call->send->peer, call->send->tag, call->send->data);
	}
	if (role <= MPIGUARD_EXCHANGES) describe_message(step, role, call->peer, call->tag, call->data);
	else if (object && (role == MPIGUARD_COLLECTS || role == MPIGUARD_FREES)) begin_collective(call, step);
	else if (role == MPIGUARD_WORKS) step->bytes = bytes_of(call->data);
}

// Shows the call in the thread's record, where the watchdog finds it, and adds it to the log.
void mpiguard_begin_call(const mpiguard_call *call, uintptr_t caller, mpiguard_call_state *state) {
	*state = (mpiguard_call_state){0};
	int role = mpiguard_rows[call->row].role;
	if (role == MPIGUARD_FREES && !mpiguard_is_foreign()) {
		mpiguard_object *object = mpiguard_find(call->kind, call->handle);
		if (object) mpiguard_forget(object), mpiguard_release(object);
		return;
	}
	// A callback is hidden whichever call runs it, so that all ranks count alike. Those of Self, which Finalize runs, never are.
	if (role == MPIGUARD_CALLS_BACK && call->handle == (mpiguard_handle)MPI_COMM_SELF) return mpiguard_note_self_attribute(call->tag, caller);
	mpiguard_caller *self = state->self = own_caller();
	mpiguard_inside = 1;
	self->count = 0;
	if (role >= MPIGUARD_WAITS_FOR_ALL && call->given && call->given->list) state->posts = mpiguard_await_requests(self, call->given->count, call->given->list);
	if (role == MPIGUARD_TESTS || role == MPIGUARD_DROPS || role >= MPIGUARD_CALLS_BACK) return; // These wait for nothing.

	describe(call, caller, self);
	if (role == MPIGUARD_NAMES) return;
	if (role == MPIGUARD_FREES && self->step.object) mpiguard_forget(self->step.object);
	if (communicates(call, role)) note_progress();
	mpiguard_note_stack(self);
	MPIGUARD_STORE(self->version, self->version + 1);
	if (MPIGUARD_LOAD(mpiguard_log_pipe) >= 0) state->logged = mpiguard_log_begin(self);
}

// Revoking a communicator crashes a rank that is still making it, so in a scope all ranks meet first, as in native.AwaitMade.
static void await_made(const mpiguard_call *call, mpiguard_handle made) {
#if MPIGUARD_ULFM
	enum { MICROSECONDS_TO_FINISH_MAKING = 50000 };
	if (!mpiguard_has(MPIGUARD_HIDES_REVOCATION) || OURS(PMPI_Barrier((MPI_Comm)call->handle)) == MPI_SUCCESS) return;
	if (made) usleep(MICROSECONDS_TO_FINISH_MAKING), OURS(PMPIX_Comm_revoke((MPI_Comm)made));
#endif
}

static void end_making(const mpiguard_call *call, const mpiguard_step *step, int code) {
	mpiguard_handle made = 0;
	if (code == MPI_SUCCESS && call->making->kind == MPIGUARD_WIN) made = (mpiguard_handle) * (MPI_Win *)call->making->handle;
	else if (code == MPI_SUCCESS && call->making->kind == MPIGUARD_FILE) made = (mpiguard_handle) * (MPI_File *)call->making->handle;
	else if (code == MPI_SUCCESS && *(MPI_Comm *)call->making->handle != MPI_COMM_NULL) made = (mpiguard_handle) * (MPI_Comm *)call->making->handle;
	int meets = call->making->kind == MPIGUARD_COMM && step->object->scope && step->role == MPIGUARD_COLLECTS && !call->made_request;
	if (meets) await_made(call, made);
	if (made) mpiguard_add_child(step, call->making->kind, made, call->making->same_members, call->making->name, meets);
}

// Tells whether any request has completed.
static int end_wait(const mpiguard_call *call, mpiguard_call_state *state, int code) {
	int drop = mpiguard_rows[call->row].role == MPIGUARD_DROPS;
	if (code == MPI_SUCCESS && call->given->flag && !*call->given->flag) return 0;
	if (code != MPI_SUCCESS || !call->given->indices) return mpiguard_end_requests(state->self, state->self->count, NULL, state->posts, drop);
	int done = call->given->done_count ? *call->given->done_count : *call->given->indices != MPI_UNDEFINED;
	return done > 0 && mpiguard_end_requests(state->self, done, call->given->indices, state->posts, drop);
}

static void note_failure(int code) {
#if MPIGUARD_ULFM
	int class = 0;
	PMPI_Error_class(code, &class);
	if (class == MPI_ERR_PROC_FAILED || class == MPI_ERR_PROC_FAILED_PENDING || class == MPI_ERR_REVOKED) __atomic_add_fetch(&mpiguard_losses, 1, __ATOMIC_RELEASE);
#endif
}

// Notes what the call has done to requests, objects and counts of collectives.
void mpiguard_end_call(const mpiguard_call *call, mpiguard_call_state *state, int code) {
	if (!state->self) return;
	if (code != MPI_SUCCESS) note_failure(code);
	const mpiguard_step *step = &state->self->step;
	int role = mpiguard_rows[call->row].role;
	switch (role) {
	case MPIGUARD_TESTS:
	case MPIGUARD_WAITS_FOR_ALL:
	case MPIGUARD_WAITS_FOR_ANY:
		if (end_wait(call, state, code)) note_progress();
		return;
	case MPIGUARD_CALLS_BACK:
	case MPIGUARD_INITS: return;
	case MPIGUARD_DROPS: return (void)end_wait(call, state, code);
	case MPIGUARD_NAMES:
		if (step->object && code == MPI_SUCCESS) snprintf(step->object->name, MPIGUARD_NAME, "%s", call->making->name);
		return;
	case MPIGUARD_STARTS:
		if (code == MPI_SUCCESS) mpiguard_start_requests(call->given->count, call->given->list);
		break;
	case MPIGUARD_COLLECTS:
		if (step->object) end_collective(call, step, code);
		break;
	case MPIGUARD_FREES:
		if (step->object) mpiguard_release(step->object);
		break;
	}
	if (call->making && step->object) end_making(call, step, code);
	if (call->made_request && code == MPI_SUCCESS) mpiguard_add_request(*call->made_request, step, call->persistent);
	if (communicates(call, role)) note_progress();
}

void mpiguard_leave_call(mpiguard_call_state *state) {
	mpiguard_caller *self = state->self;
	if (!self) return;
	if (state->logged) mpiguard_log_end(state->logged);
	if (self->version % 2) MPIGUARD_STORE(self->version, self->version + 1);
	mpiguard_inside = 0;
}
