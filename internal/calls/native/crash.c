// Catches a crash in C or of Go's runtime, has it reported, and ends the job. Most of this runs in a signal handler.
#define _GNU_SOURCE
#include "crash.h"

#include "lifecycle.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static struct sigaction before_us[MPIGUARD_SIGNALS];

static struct {
	uint32_t reported, caught; // sets of signals
	int pipe;                  // tells Go of a crash in C
	int go_output;             // a file with a copy of what Go prints as it crashes
	int alone;                 // a crash ends this rank only
	char prefix[400];
	mpiguard_endings *end;
} watch;

static struct {
	int claimed;             // a thread has taken on the report, and no other may
	int thread_waits;        // that thread cannot go on, and waits in its handler
	int printed;             // Go has given the report
	int earlier_handler_ran; // the waiting thread has run the handler that was there before ours
	siginfo_t info;
	ucontext_t context;
} crash;

static void say(const char *text) {
	if (write(STDERR_FILENO, text, strlen(text)) < 0) return;
}

static void call_earlier_handler(siginfo_t *info, void *context) { mpiguard_call_foreign_handler(&before_us[info->si_signo], info, context); }

static void *abort_job(void *status) {
	int finalized;
	MPI_Finalized(&finalized);
	if (finalized) watch.end->exit((intptr_t)status);
	if (__atomic_load_n(&watch.alone, __ATOMIC_RELAXED)) watch.end->die((intptr_t)status);
	watch.end->abort((intptr_t)status);
	return NULL;
}

static void await_abort(void) { usleep(1000 * watch.end->deadlines->abort); }

// Ends the job when Go no longer runs. A signal's stack is too small for MPI_Abort.
static void end_without_go(intptr_t status) {
	usleep(1000 * watch.end->deadlines->forward);
	pthread_t thread;
	if (pthread_create(&thread, NULL, abort_job, (void *)status) == 0) await_abort();
	watch.end->exit(status);
}

static const char out_of_memory[] = "out of memory";

// Go's runtime starts its copy after the line that names a fatal error, so the failing goroutine's frames must tell.
static const char *fatal_error_in(char *stacks) {
	static const struct {
		const char *frame, *cause;
	} known[] = {
		{"\nruntime.sysMapOS(", out_of_memory},
		{"\nruntime.(*mcache).", out_of_memory},
		{"\nruntime.(*mheap).", out_of_memory},
		{"\nruntime.persistentalloc", out_of_memory},
		{"\nruntime.stackalloc(", out_of_memory},
		{"\nruntime.newstack(", "stack overflow"},
		{"/maps.fatal(", "concurrent use of a map"},
	};
	char *next_goroutine = strstr(stacks, "\n\n");
	if (next_goroutine) *next_goroutine = 0;
	for (size_t i = 0; i < sizeof known / sizeof *known; i++)
		if (strstr(stacks, known[i].frame)) return known[i].cause;
	return "a fatal error, which the line above them names";
}

// Go has printed hundreds of lines, so this adds one with the cause. After a panic that is the first line of the copy.
// After a fatal error the copy lacks it, and begins with an empty line.
static void report_go_crash(void) {
	static char copy[8192], line[1200], now[40];
	const char *cause = copy;
	if (pread(watch.go_output, copy, sizeof copy - 1, 0) <= 0 || copy[0] == '\n') cause = fatal_error_in(copy);
	for (size_t i = 0; i < sizeof copy; i++)
		if ((unsigned char)copy[i] < ' ') copy[i] = 0;
	time_t seconds = time(NULL);
	strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &(struct tm){0}));
	snprintf(line, sizeof line, "%s: crashed in Go, whose stacks are above, at %s: %.300s\n", watch.prefix, now, cause);
	say(line);
	watch.end->crashed(cause == out_of_memory ? MPIGUARD_OUT_OF_MEMORY : MPIGUARD_CRASHED);
}

static void on_overdue(int sig) { watch.end->exit(128 + crash.info.si_signo); }

// A thread that has crashed may hold a lock, such as malloc's, that the report or the abort needs.
static void limit_time_to_end(void) {
	struct sigaction action = {.sa_handler = on_overdue, .sa_flags = SA_ONSTACK};
	mpiguard_set_go_handler(SIGALRM, &action, NULL);
	alarm(watch.end->deadlines->crash / 1000);
}

// The trace starts at pc, below the frames of the handlers.
static void trace(mpiguard_crash *seen, uintptr_t pc) {
	int depth = backtrace((void **)seen->frames, MPIGUARD_FRAMES), first = 0;
	while (first < depth && seen->frames[first] != pc) first++;
	if (first == depth) first = 0;
	seen->depth = depth - first;
	memmove(seen->frames, seen->frames + first, seen->depth * sizeof pc);
}

static void on_crash(int sig, siginfo_t *info, void *context) {
	int in_go = mpiguard_is_go(mpiguard_pc_of(context)), raised = info->si_code == SI_TKILL && info->si_pid == getpid();
	if (in_go && raised && sig == SIGABRT) { // The last act of a Go runtime that has printed its stacks.
		report_go_crash();
		end_without_go(2);
	}
	int becomes_panic = in_go && info->si_code > 0;
	if (becomes_panic || !(watch.reported >> sig & 1)) {
		mpiguard_call_handler(&before_us[sig], info, context);
		return;
	}

	// A thread that was merely interrupted must go on, or Go cannot stop the world.
	int stuck = !in_go && (info->si_code > 0 || raised), saved_errno = errno;
	if (__atomic_exchange_n(&crash.claimed, 1, __ATOMIC_ACQ_REL)) {
		while (stuck) pause();
		return;
	}
	mpiguard_crash seen = {sig};
	if (stuck) trace(&seen, mpiguard_pc_of(context));
	crash.info = *info;
	crash.context = *(ucontext_t *)context;
	crash.thread_waits = stuck;
	limit_time_to_end();
	__atomic_store_n(&mpiguard_crashed, stuck, __ATOMIC_RELAXED);
	int told = write(watch.pipe, &seen, sizeof seen) > 0;
	errno = saved_errno;
	if (!stuck) return;

	if (!told || !mpiguard_await(&crash.printed, watch.end->deadlines->abort)) {
		say(watch.prefix);
		say(": fatal signal in C, and Go does not answer\n");
		backtrace_symbols_fd((void **)seen.frames, seen.depth, STDERR_FILENO);
	}
	call_earlier_handler(info, context);
	__atomic_store_n(&crash.earlier_handler_ran, 1, __ATOMIC_RELEASE);
	if (crash.printed) await_abort(); // Go is ending the job.
	end_without_go(128 + sig);
}

// Has Go report a crash with no signal, and waits for that.
void mpiguard_report_library_abort(void) {
	if (!watch.reported || __atomic_exchange_n(&crash.claimed, 1, __ATOMIC_ACQ_REL)) return;
	mpiguard_crash seen = {0};
	if (write(watch.pipe, &seen, sizeof seen) > 0) mpiguard_await(&crash.printed, watch.end->deadlines->abort);
}

// Gives the launcher time to end the job for another rank's failure. Before Init has ended, it returns at once.
void mpiguard_let_launcher_act(void) {
	if (watch.end) mpiguard_await(&(int){0}, watch.end->deadlines->abort);
}

void mpiguard_run_earlier_handler(void) {
	__atomic_store_n(&crash.printed, 1, __ATOMIC_RELEASE);
	if (!crash.info.si_signo) return;
	if (crash.thread_waits) mpiguard_await(&crash.earlier_handler_ran, watch.end->deadlines->unwind);
	else call_earlier_handler(&crash.info, &crash.context);
}

void mpiguard_catch_crashes(uint32_t signals, int pipe, int go_output, char *prefix, mpiguard_endings *end) {
	watch.end = end;
	watch.reported = signals;
	watch.caught = signals | 1 << SIGABRT;
	watch.pipe = pipe;
	watch.go_output = go_output;
	snprintf(watch.prefix, sizeof watch.prefix, "%s", prefix);
	void *frame;
	backtrace(&frame, 1); // Its first call loads a library, which a handler must not do.

	struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	for (int sig = 1; sig < MPIGUARD_SIGNALS; sig++) {
		if (mpiguard_belongs_to_host(sig)) watch.caught &= ~(1u << sig);
		if (watch.caught >> sig & 1) mpiguard_set_crash_handler(sig, &action, &before_us[sig]);
	}
}

void mpiguard_release_crashes(void) {
	for (int sig = 1; sig < MPIGUARD_SIGNALS; sig++)
		if (watch.caught >> sig & 1) mpiguard_unset_crash_handler(sig, &before_us[sig]);
	watch.reported = watch.caught = 0;
}

void mpiguard_die_alone(int on) { __atomic_store_n(&watch.alone, on, __ATOMIC_RELAXED); }
