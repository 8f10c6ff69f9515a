// A library with signal handlers. Each routine takes a number, and leaves its result in that place.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static const int taken[] = {SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGPIPE, SIGQUIT, SIGSEGV, SIGTERM, SIGURG, SIGUSR1};
enum { TAKEN = sizeof taken / sizeof *taken };
static void (*found[TAKEN])(int);

static void give_up(int sig) {
	dprintf(2, "the library gives up on signal %d\n", sig);
	_exit(59);
}

static void (*by_sigaction(int sig, void (*handler)(int)))(int) {
	struct sigaction action = {.sa_handler = handler}, old;
	sigaction(sig, &action, &old);
	return old.sa_handler;
}

// Takes the signals as PETSc does, by turns with each call that libc has for that.
void take(int *unused) {
	void (*(*const calls[])(int, void (*)(int)))(int) = {by_sigaction, signal, sysv_signal, __sysv_signal, ssignal, sigset};
	for (int i = 0; i < TAKEN; i++) found[i] = calls[i % (sizeof calls / sizeof *calls)](taken[i], give_up);
}

void take_one(int *sig) { signal(*sig, give_up); }

int __sigaction(int, const struct sigaction *, struct sigaction *);

// Nobody overrides this name.
void take_unseen(int *sig) { __sigaction(*sig, &(struct sigaction){.sa_handler = give_up}, NULL); }

void restore(int *unused) {
	for (int i = 0; i < TAKEN; i++) signal(taken[i], found[i]);
}

void set_defaults(int *unused) {
	for (int i = 0; i < TAKEN; i++) signal(taken[i], SIG_DFL);
}

void crash(int *unused) { *(volatile int *)8 = 1; }

static int counts[NSIG];

static void count(int sig) { __atomic_fetch_add(&counts[sig], 1, __ATOMIC_RELAXED); }

void count_carelessly(int *sig) { signal(*sig, count); }

void count_properly(int *sig) { sigaction(*sig, &(struct sigaction){.sa_handler = count, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL); }

void counted(int *sig) { *sig = __atomic_load_n(&counts[*sig], __ATOMIC_RELAXED); }

void profile(int *microseconds) { setitimer(ITIMER_PROF, &(struct itimerval){{0, *microseconds}, {0, *microseconds}}, NULL); }

static void unprotect(int sig, siginfo_t *info, void *context) { mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE); }

// Doubles the number in a protected page, as a collector with a write barrier would.
void write_behind_barrier(int *number) {
	volatile int *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO}, NULL);
	*page = 2 * *number;
	*number = *page;
}

static sigjmp_buf probe;

static void jump_back(int sig) { siglongjmp(probe, sig); }

// Leaves the signal that a bad address gives.
void probe_properly(int *result) {
	struct sigaction old;
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump_back, .sa_flags = SA_ONSTACK}, &old);
	int sig = sigsetjmp(probe, 1);
	if (sig == 0) crash(NULL);
	sigaction(SIGSEGV, &old, NULL);
	*result = sig;
}
