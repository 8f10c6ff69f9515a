// The threads that make foreign calls, and the goroutines on whose behalf they do.
#include "interpose.h"

#include <pthread.h>
#include <string.h>
#include <unwind.h>

int mpiguard_callers_in_c, mpiguard_threads_in_c;

static mpiguard_caller *callers;
static pthread_key_t at_exit;

mpiguard_caller *mpiguard_callers(void) { return MPIGUARD_LOAD(callers); }

static void give_back(void *given) {
	mpiguard_caller *caller = given;
	if (!caller->entry) __atomic_sub_fetch(&mpiguard_callers_in_c, 1, __ATOMIC_RELEASE);
	MPIGUARD_STORE(caller->taken, 0);
}

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&at_exit, give_back); }

// Gives this thread a record until it exits, and reuses that of an earlier thread if there is one.
mpiguard_caller *mpiguard_take_caller(void) {
	mpiguard_caller *caller = mpiguard_callers();
	while (caller && __atomic_exchange_n(&caller->taken, 1, __ATOMIC_ACQ_REL)) caller = caller->next;
	if (!caller) {
		if (!(caller = calloc(1, sizeof *caller))) abort();
		caller->taken = 1;
		while (!__atomic_compare_exchange_n(&callers, &caller->next, caller, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) continue;
	}
	caller->entry = NULL;
	mpiguard_find_entry(caller);
	if (!caller->entry) __atomic_add_fetch(&mpiguard_callers_in_c, 1, __ATOMIC_RELEASE);
	pthread_setspecific(at_exit, caller);
	return caller;
}

static _Unwind_Reason_Code stop_at_go(struct _Unwind_Context *frame, void *caller) {
	if (!mpiguard_is_go(_Unwind_GetIP(frame))) return _URC_NO_REASON;
	((mpiguard_caller *)caller)->entry = (uintptr_t *)_Unwind_GetCFA(frame);
	return _URC_END_OF_STACK;
}

// Go enters C at the same place of a thread's stack each time, so this slow search is needed once.
void mpiguard_find_entry(mpiguard_caller *self) { _Unwind_Backtrace(stop_at_go, self); }

// cgo's own stubs call this, to find the running goroutine's stack.
extern char *_cgo_topofstack(void) __attribute__((weak));

// At the entry, Go's runtime keeps how deep the goroutine's stack is. If a later
// version does not, mpiguard_go_frames finds no frames, and reports lack the Go line.
void mpiguard_note_stack(mpiguard_caller *self) {
	self->stack.top = 0;
#if defined(__x86_64__)
	if (self->entry > (uintptr_t *)__builtin_frame_address(0)) self->stack = (mpiguard_go_stack){(uintptr_t)_cgo_topofstack(), *self->entry};
#endif
}

// Follows the frame pointers, as runtime.Callers would from the goroutine itself. It
// fills the rest with zeros. Go does not move or shrink a stack while its goroutine is in C.
int mpiguard_go_frames(mpiguard_go_stack stack, uintptr_t *frames, int room) {
	enum { LARGEST_STACK = 1 << 30, FRAME = 2 * sizeof(uintptr_t) };
	int n = 0;
	if (stack.top && stack.depth < LARGEST_STACK) {
		for (uintptr_t at = stack.top - stack.depth; n < room && at % sizeof at == 0 && at <= stack.top - FRAME;) {
			uintptr_t outer = ((uintptr_t *)at)[0], pc = ((uintptr_t *)at)[1];
			if (!mpiguard_is_go(pc)) break;
			frames[n++] = pc;
			if (outer <= at) break;
			at = outer;
		}
	}
	memset(frames + n, 0, (room - n) * sizeof *frames);
	return n;
}

// Copies a thread's call, lists as many of the requests that it waits for as fit, and returns their number.
// It gives -1 if the thread is in no call, or has left the call during the copy.
int mpiguard_copy_call(mpiguard_caller *caller, mpiguard_call_copy *seen, mpiguard_step *requests, int room) {
	uint64_t version = MPIGUARD_LOAD(caller->version);
	if (version % 2 == 0) return -1;
	*seen = (mpiguard_call_copy){caller->step, caller->send_half, version, caller->entry != NULL};
	mpiguard_go_stack stack = caller->stack;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (MPIGUARD_LOAD(caller->version) != version) return -1; // The stack's bounds may be torn.
	mpiguard_go_frames(stack, seen->frames, MPIGUARD_GO_FRAMES);
	int count = mpiguard_list_requests(caller, requests, room, &seen->unknown);
	return MPIGUARD_LOAD(caller->version) == version ? count : -1;
}
