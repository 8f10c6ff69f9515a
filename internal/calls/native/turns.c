// Keeps other threads from polling Open MPI while one of ours starts an agreement, cancels a receive, or revokes or frees a communicator.
//
// Open MPI's agreement (coll/ftagree) has one mutex. A message that arrives while another thread
// holds it is put aside in a copy, whose flags and list of the dead are then overwritten with
// pointers. An agreement also gets its request only after it has begun, so a thread that decides
// it in between completes the request twice, or never.
//
// Every test, probe and blocking call polls through opal_progress, and every blocking call waits in
// ompi_sync_wait_mt. The interposer overrides both, so that under ULFM only the thread that has the turn polls.
// An agreement or a shrink has the turn except while it waits. A thread that misses its turn does
// not block, and loses nothing, since any thread's poll takes in the messages of all.
#include "ulfm.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
// Polls give way to the threads that wait for the turn, which a spinning thread would otherwise starve.
static atomic_int waiting_for_turn;
static __thread int has_turn __attribute__((tls_model("initial-exec")));

int mpiguard_polls_overridden;

static void take_turn(void) {
	waiting_for_turn++;
	pthread_mutex_lock(&turn);
	waiting_for_turn--;
	has_turn = 1;
}

static void end_turn(void) {
	has_turn = 0;
	pthread_mutex_unlock(&turn);
}

int mpiguard_poll_in_turn(int (*library_progress)(void)) {
	int under_ulfm = mpiguard_has(MPIGUARD_HIDES_REVOCATION);
	if (!under_ulfm || has_turn) return library_progress();
	if (waiting_for_turn || pthread_mutex_trylock(&turn) != 0) {
		sched_yield(); // The thread that has the turn may need this core.
		return 0;
	}
	has_turn = 1;
	mpiguard_repeat_wakeup();
	mpiguard_repeat_votes();
	int events = library_progress();
	end_turn();
	return events;
}

// The library lets one waiting thread poll, and puts the others to sleep. So none may wait with the turn.
int mpiguard_wait_without_turn(int (*library_wait)(void *), void *sync) {
	if (!mpiguard_has(MPIGUARD_HIDES_REVOCATION)) return library_wait(sync);
	if (!has_turn) return mpiguard_wait_until_woken(library_wait, sync);
	end_turn();
	int code = mpiguard_wait_until_woken(library_wait, sync);
	take_turn();
	return code;
}

int mpiguard_hold_polls(void) {
	if (!mpiguard_has(MPIGUARD_HIDES_REVOCATION) || has_turn) return 0;
	take_turn();
	return 1;
}

void mpiguard_release_polls(int held) {
	if (held) end_turn();
}

int mpiguard_threads_take_turns(void) { return __atomic_load_n(&mpiguard_polls_overridden, __ATOMIC_RELAXED); }
