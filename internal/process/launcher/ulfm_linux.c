// Under ULFM, Open MPI's launcher lets the job go on whatever becomes of a rank,
// and MPI_Abort does not end it either. It does tell every rank through PMIx,
// which works without Go, without the library's locks, and with peers=off.
#define _GNU_SOURCE
#include "plan.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The PMIx standard's layouts and numbers. Open MPI's packages often lack its headers.
typedef struct {
	char namespace[256];
	uint32_t rank;
} process;

typedef struct {
	char key[512];
	uint32_t flags;
	struct {
		uint16_t type;
		union {
			int integer;
			process *process;
			void *widest[3];
		};
	} value;
} info;

enum { EXITED_EARLY = -200, KILLED = -402, EXITED_NONZERO = -404, PASS_ON = -331, HANDLED = -334, INTEGER = 6, WHOLE_JOB = 3 };

// A rank announces its own death by an event of ours, whose code is DYING minus the status that the death stands for.
enum { DYING = -5000, LAST_STATUS = 128 + 31 };

typedef void answer(int status, info *results, size_t count, void *release, void *data, void *state);
typedef void handler(size_t id, int code, const process *source, info *facts, size_t count, info *results, size_t result_count, answer *, void *state);

static int (*notify)(int code, const process *source, uint8_t range, const info *facts, size_t count, void (*done)(int, void *), void *state);
static int (*control)(const process *targets, size_t target_count, const info *directives, size_t count, void *done, void *state);

static int rank, size, following, announced;

// The status with which each rank is dying or has died, or zero.
static unsigned char *death_statuses;

static int death_status_of(int other) { return __atomic_load_n(&death_statuses[other], __ATOMIC_ACQUIRE); }

// The ranks that are no peers, which neither report nor end the job.
static unsigned char *foreign;

void mpiguard_note_foreign(int first, int last) {
	for (int other = first; death_statuses && other <= last; other++) __atomic_store_n(&foreign[other], 1, __ATOMIC_RELEASE);
}

// How each rank has ended, as the launcher tells it, and how many have.
static unsigned char *ends;
static int ended;

static void note_end(int other, int end, int status) {
	if (!death_status_of(other)) __atomic_store_n(&death_statuses[other], status ? status : 1, __ATOMIC_RELEASE);
	__atomic_store_n(&ends[other], end, __ATOMIC_RELEASE);
	__atomic_add_fetch(&ended, 1, __ATOMIC_RELEASE);
}

int mpiguard_ended(void) { return __atomic_load_n(&ended, __ATOMIC_ACQUIRE); }

int mpiguard_end_of(int other) { return death_statuses ? __atomic_load_n(&ends[other], __ATOMIC_ACQUIRE) : 0; }

static int lowest_alive(void) {
	int other = 0;
	while (other < size && (death_status_of(other) || __atomic_load_n(&foreign[other], __ATOMIC_ACQUIRE))) other++;
	return other;
}

// Ends this rank because another has ended.
static void end_after(int other, int status, const char *how, int speaks) {
	if (!__atomic_exchange_n(&following, 0, __ATOMIC_ACQ_REL)) return;
	if (speaks) dprintf(STDERR_FILENO, "mpiguard: the job ends, since rank %d %s (status %d)\n", other, how, status);
	mpiguard_sleep(mpiguard_the_plan->deadlines.forward);
	mpiguard_abort(status ? status : 1);
}

static void follow(int exited_rank, int status) { end_after(exited_rank, status, "has exited without Finalize", lowest_alive() == rank); }

// The launcher sometimes tells of a killed rank as of an early exit too.
static void *follow_unless_killed(void *exited_rank) {
	mpiguard_sleep(mpiguard_the_plan->deadlines.news);
	if (death_status_of((intptr_t)exited_rank)) return NULL;
	note_end((intptr_t)exited_rank, MPIGUARD_EXITED, 0);
	follow((intptr_t)exited_rank, 0);
	return NULL;
}

// The launcher's status for the first rank that was killed, or zero.
static int killed_status;

// MPI_Init would wait for a dead rank for good. The first pause lets an Init end that no longer needs it.
// Whoever gives up says why, since the others follow its exit in silence. So that this is usually one rank, the lowest goes first,
// then the highest, and then the rest: any of them may be far from its Init.
static void *follow_if_starting(void *killed_rank) {
	mpiguard_sleep(mpiguard_the_plan->deadlines.news);
	int next_alive = rank + 1;
	while (next_alive < size && death_status_of(next_alive)) next_alive++;
	int turn = lowest_alive() == rank ? 0 : next_alive == size ? 1 : 2;
	mpiguard_sleep(turn * mpiguard_the_plan->deadlines.unwind);
	if (mpiguard_the_plan->stage == MPIGUARD_STARTING) end_after((intptr_t)killed_rank, killed_status, "was killed before Init was over", 1);
	return NULL;
}

static void start_thread(void *(*run)(void *), intptr_t other) {
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, (void *)other) == 0) pthread_detach(thread);
}

static void on_event(size_t id, int code, const process *source, info *facts, size_t count, info *results, size_t result_count, answer *reply, void *state) {
	uint32_t who = source->rank;
	int status = code < DYING ? DYING - code : 0, exit_code = 1;
	for (info *fact = facts; fact < facts + count; fact++) {
		if (!strcmp(fact->key, "pmix.evproc")) who = fact->value.process->rank;
		if (!strcmp(fact->key, "pmix.exit.code")) exit_code = fact->value.integer;
	}
	if (who < (uint32_t)size && code == EXITED_EARLY) {
		start_thread(follow_unless_killed, who);
	} else if (who < (uint32_t)size && code == EXITED_NONZERO) {
		note_end(who, MPIGUARD_EXITED, exit_code);
		follow(who, exit_code);
	} else if (who < (uint32_t)size) {
		note_end(who, MPIGUARD_VANISHED, status);
		if (code == KILLED && mpiguard_the_plan->stage == MPIGUARD_STARTING && !killed_status) {
			killed_status = exit_code;
			start_thread(follow_if_starting, who);
		}
	}
	reply(code == KILLED ? PASS_ON : HANDLED, NULL, 0, NULL, NULL, state); // Open MPI aborts on an event that it does not know.
}

void mpiguard_follow_exits(void) {
	if (!mpiguard_the_plan->tolerant || mpiguard_the_plan->stage != MPIGUARD_STARTING) return;
	__atomic_store_n(&following, death_statuses != NULL, __ATOMIC_RELEASE);
	if (death_statuses) return;
	int (*subscribe)(int *codes, size_t count, info *, size_t, handler *, void *done, void *state) = dlsym(RTLD_DEFAULT, "PMIx_Register_event_handler");
	notify = dlsym(RTLD_DEFAULT, "PMIx_Notify_event");
	control = dlsym(RTLD_DEFAULT, "PMIx_Job_control_nb");
	if (!subscribe || !notify || !control || !(death_statuses = calloc(mpiguard_the_plan->size, 3))) return;
	foreign = death_statuses + mpiguard_the_plan->size;
	ends = foreign + mpiguard_the_plan->size;
	rank = mpiguard_the_plan->rank;
	size = mpiguard_the_plan->size;
	static int killed = KILLED, exited_early = EXITED_EARLY, others[1 + LAST_STATUS] = {EXITED_NONZERO};
	for (int status = 1; status <= LAST_STATUS; status++) others[status] = DYING - status;
	__atomic_store_n(&following, 1, __ATOMIC_RELEASE);
	// Open MPI has a handler for the first two, and a handler of one code comes before that.
	subscribe(&killed, 1, NULL, 0, on_event, NULL, NULL);
	subscribe(&exited_early, 1, NULL, 0, on_event, NULL, NULL);
	subscribe(others, 1 + LAST_STATUS, NULL, 0, on_event, NULL, NULL);
}

void mpiguard_ignore_exits(void) { __atomic_store_n(&following, 0, __ATOMIC_RELEASE); }

int mpiguard_status_of_dead(int other) { return death_statuses ? death_status_of(other) : 0; }

int mpiguard_exit_ends_job(void) {
	if (!death_statuses) return 0;
	// A rank that is stopped would never follow.
	static const info resume = {"pmix.jctrl.sig", .value = {INTEGER, .integer = SIGCONT}};
	static process everyone = {.rank = UINT32_MAX - 1};
	if (__atomic_exchange_n(&following, 0, __ATOMIC_ACQ_REL) && getenv("PMIX_NAMESPACE")) {
		snprintf(everyone.namespace, sizeof everyone.namespace, "%s", getenv("PMIX_NAMESPACE"));
		control(&everyone, 1, &resume, 1, NULL, NULL);
		mpiguard_sleep(mpiguard_the_plan->deadlines.forward);
	}
	return 1;
}

static void on_announced(int status, void *state) { __atomic_store_n(&announced, 1, __ATOMIC_RELEASE); }

// Only a signal makes a death that the others can repair, but the launcher returns 0
// if all die that way. So each says that it is dying, and the last ones abort instead.
void mpiguard_die(int status) {
	if (death_statuses) {
		mpiguard_the_plan->dying = 1;
		__atomic_store_n(&death_statuses[rank], status, __ATOMIC_RELEASE);
		int left = notify(DYING - status, NULL, WHOLE_JOB, NULL, 0, on_announced, NULL) == 0 ? mpiguard_the_plan->deadlines.unwind : 0;
		for (; left > 0 && !__atomic_load_n(&announced, __ATOMIC_ACQUIRE); left--) mpiguard_sleep(1);
		mpiguard_sleep(mpiguard_the_plan->deadlines.news);
		if (lowest_alive() == size) {
			dprintf(STDERR_FILENO, "mpiguard: no rank is left to go on, so rank %d is aborting the job (status %d)\n", rank, status);
			mpiguard_abort(status);
		}
	}
	kill(getpid(), SIGKILL);
}
