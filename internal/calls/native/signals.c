// Go needs its signal handlers, and any other must run on the signal stack, since a goroutine's
// is too small. So when foreign code installs a handler, the kernel gets dispatch in its place,
// which decides for each signal whose it is. The foreign code reads back what it has set.
#define _GNU_SOURCE
#include "signals.h"

#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <ucontext.h>
#include <unistd.h>

enum {
	FAULTS = 1u << SIGSEGV | 1u << SIGBUS | 1u << SIGFPE | 1u << SIGILL | 1u << SIGTRAP | 1u << SIGSYS | 1u << SIGABRT,
	STOPS = 1u << SIGINT | 1u << SIGTERM | 1u << SIGHUP | 1u << SIGQUIT,
	// Go cannot run without these, and takes them even as a library.
	VITAL = 1u << SIGSEGV | 1u << SIGBUS | 1u << SIGFPE | 1u << SIGURG,
};

static int among(uint32_t signals, int sig) { return signals >> sig & 1; }

typedef struct {
	struct sigaction own;     // Go's or our crash handler, SIG_IGN, or SIG_DFL if the signal is not Go's
	struct sigaction foreign; // SIG_DFL if there is none
	int before_report;        // foreign sees a fault in C before our crash handler does
	int ends_process;         // foreign also serves SEGV and FPE, as handlers do that print a trace and exit; look_up sets it
} disposition;

static const struct sigaction default_action = {.sa_handler = SIG_DFL};
static disposition dispositions[MPIGUARD_SIGNALS];
static mpiguard_overruled overruled;
static struct sigaction go_action, before_go[MPIGUARD_SIGNALS];
static void (*crash_handler)(int);
uintptr_t mpiguard_go_start, mpiguard_go_end;
static uint32_t events;
static pid_t process;

int __sigaction(int, const struct sigaction *, struct sigaction *);

// A sanitizer or a profiler may have a sigaction of its own. A static program has no next one.
static int next_sigaction(int sig, const struct sigaction *action, struct sigaction *old) {
	static __typeof__(sigaction) *found;
	__typeof__(sigaction) *next = __atomic_load_n(&found, __ATOMIC_RELAXED);
	if (!next) next = dlsym(RTLD_NEXT, "sigaction");
	if (!next) next = __sigaction;
	__atomic_store_n(&found, next, __ATOMIC_RELAXED);
	return next(sig, action, old);
}

static struct sigaction in_kernel(int sig) {
	struct sigaction now = {0};
	next_sigaction(sig, NULL, &now);
	return now;
}

// After fork the lock may be held for good, and after vfork the memory is the parent's.
static int in_child(void) { return process && process != getpid(); }

static int locked;

// Handlers take the lock too, so its holder blocks all signals.
static sigset_t lock(void) {
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	while (!in_child() && __atomic_exchange_n(&locked, 1, __ATOMIC_ACQUIRE)) sched_yield();
	return before;
}

static void unlock(sigset_t before) {
	if (!in_child()) __atomic_store_n(&locked, 0, __ATOMIC_RELEASE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int is_function(const struct sigaction *action) { return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN; }

static int lacks_stack(const struct sigaction *action) { return is_function(action) && !(action->sa_flags & SA_ONSTACK); }

uintptr_t mpiguard_pc_of(void *context) {
	mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
	return registers->gregs[REG_RIP];
#elif defined(__aarch64__)
	return registers->pc;
#elif defined(__powerpc64__)
	return registers->gp_regs[32];
#else
#error "mpiguard runs on amd64, arm64 and ppc64le"
#endif
}

// Tells whether Go is a library in another program. As a program, Go takes even this signal, which nobody uses.
int mpiguard_has_host(void) { return !is_function(&dispositions[SIGSTKFLT].own); }

void mpiguard_call_handler(const struct sigaction *action, siginfo_t *info, void *context) {
	if (is_function(action)) action->sa_sigaction(info->si_signo, info, context); // A plain handler ignores the other two.
}

static disposition look_up(int sig) {
	sigset_t before = lock();
	disposition d = dispositions[sig];
	void (*handler)(int) = d.foreign.sa_handler;
	d.ends_process = handler == dispositions[SIGSEGV].foreign.sa_handler && handler == dispositions[SIGFPE].foreign.sa_handler;
	unlock(before);
	return d;
}

// Libraries protect pages to see who writes to them, and try instructions to see whether the processor has them.
static int may_be_intended(disposition *d, siginfo_t *info) {
	return !d->ends_process && (info->si_signo == SIGSEGV ? info->si_code == SEGV_ACCERR : info->si_signo == SIGILL && info->si_code > 0);
}

enum { TO_OWN = 1, TO_FOREIGN = 2 };

// Decides who gets a signal: our own handler, which is Go's or the crash handler, the foreign one, or both.
static int recipients(disposition *d, siginfo_t *info, void *context) {
	int sig = info->si_signo, off_stack = lacks_stack(&d->foreign);
	int in_go = !mpiguard_go_end || mpiguard_is_go(mpiguard_pc_of(context)), raised = info->si_code == SI_TKILL && info->si_pid == getpid();
	if (!is_function(&d->foreign)) return TO_OWN;
	if (among(FAULTS, sig)) {
		if (may_be_intended(d, info)) return TO_FOREIGN;
		if (in_go && (info->si_code > 0 || raised)) return TO_OWN;
		return d->before_report || d->own.sa_handler != crash_handler ? TO_FOREIGN : TO_OWN;
	}
	if (off_stack && (d->ends_process || among(STOPS, sig))) return TO_OWN;
	if (sig == SIGURG) return off_stack && info->si_code <= 0 ? TO_OWN : TO_OWN | TO_FOREIGN; // Only a socket's comes from the kernel.
	if (sig == SIGPIPE) return in_go ? TO_OWN : TO_FOREIGN;
	// On a thread of C, Go lets a signal that it has no use for kill the process.
	return off_stack && (sig == SIGPROF || among(__atomic_load_n(&events, __ATOMIC_RELAXED), sig)) ? TO_OWN | TO_FOREIGN : TO_FOREIGN;
}

// This is the handler that the kernel has for a signal which both Go and foreign code want.
static void dispatch(int sig, siginfo_t *info, void *context) {
	int saved_errno = errno;
	disposition d = look_up(sig);
	int to = recipients(&d, info, context);
	if (to & TO_OWN) mpiguard_call_handler(&d.own, info, context);
	errno = saved_errno;
	if (!(to & TO_FOREIGN)) return;

	// This does what the kernel would have done for the foreign handler.
	if (d.foreign.sa_flags & SA_RESETHAND) mpiguard_set_foreign_handler(sig, &default_action, NULL);
	sigset_t mask = d.foreign.sa_mask;
	for (int other = 1; other < NSIG; other++)
		if (sigismember(&((ucontext_t *)context)->uc_sigmask, other) == 1) sigaddset(&mask, other);
	if (!(d.foreign.sa_flags & SA_NODEFER)) sigaddset(&mask, sig);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	mpiguard_call_handler(&d.foreign, info, context);
}

static int is_own(const struct sigaction *action) {
	return is_function(action) && (action->sa_handler == go_action.sa_handler || action->sa_handler == crash_handler);
}

static int is_dispatch(const struct sigaction *action) { return action->sa_sigaction == dispatch; }

// Gives the handler as foreign code should see it, which is its own where the kernel has dispatch.
static struct sigaction visible(int sig) {
	struct sigaction now = in_kernel(sig);
	return is_dispatch(&now) ? dispositions[sig].foreign : now;
}

static int install_dispatch(int sig, struct sigaction *replaced) {
	disposition *d = &dispositions[sig];
	struct sigaction action = {.sa_sigaction = dispatch};
	action.sa_flags = SA_SIGINFO | SA_ONSTACK | (d->foreign.sa_flags & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT));
	if (sig == SIGURG || sig == SIGPROF) action.sa_flags |= SA_RESTART;
	sigfillset(&action.sa_mask);
	return next_sigaction(sig, &action, replaced);
}

// This is for a signal that is not Go's. Its handler can still interrupt a goroutine.
static int install_on_stack(int sig, struct sigaction action, struct sigaction *replaced) {
	if (is_function(&action)) action.sa_flags |= SA_ONSTACK;
	if (is_function(&action) && action.sa_handler == go_action.sa_handler) action = go_action;
	return next_sigaction(sig, &action, replaced);
}

// Puts a foreign handler in force, behind dispatch if Go needs the signal too. The caller holds the lock.
static int install_foreign(int sig, struct sigaction action, struct sigaction *replaced) {
	disposition *d = &dispositions[sig];
	if (mpiguard_has_host() && !among(VITAL, sig) && !is_own(&action) && !is_dispatch(&action)) *d = (disposition){0};
	if (d->own.sa_handler == SIG_DFL) return install_on_stack(sig, action, replaced);
	if (is_dispatch(&action)) return install_dispatch(sig, replaced);
	d->foreign = default_action;
	if (action.sa_handler == SIG_IGN && !among(VITAL, sig)) return next_sigaction(sig, &action, replaced);
	if (!is_function(&action) || is_own(&action)) return next_sigaction(sig, &d->own, replaced);

	d->foreign = action;
	d->before_report = !lacks_stack(&action) || mpiguard_has_host();
	if (lacks_stack(&action) && among(FAULTS | STOPS | VITAL | 1u << SIGPIPE, sig) && !overruled.of[sig]) overruled.of[sig] = (uintptr_t)action.sa_handler;
	return install_dispatch(sig, replaced);
}

static int is_tracked(int sig) { return sig > 0 && sig < MPIGUARD_SIGNALS && sig != SIGKILL && sig != SIGSTOP; }

int mpiguard_set_foreign_handler(int sig, const struct sigaction *action, struct sigaction *old) {
	if (!is_tracked(sig) || in_child()) return action ? install_on_stack(sig, *action, old) : next_sigaction(sig, NULL, old);
	struct sigaction wanted = action ? *action : (struct sigaction){0};
	sigset_t before = lock();
	struct sigaction found = visible(sig);
	int result = action ? install_foreign(sig, wanted, NULL) : 0;
	unlock(before);
	if (old) *old = found;
	return result;
}

int mpiguard_set_go_handler(int sig, const struct sigaction *action, struct sigaction *old) {
	if (!is_tracked(sig) || in_child()) return next_sigaction(sig, action, old);
	sigset_t before = lock();
	if (!process) process = getpid();
	if (!is_function(&go_action) && is_function(action)) go_action = *action;
	// As a library, Go also puts back the host's handlers.
	dispositions[sig] = is_function(action) && !is_own(action) ? (disposition){0} : (disposition){.own = *action};
	int result = next_sigaction(sig, action, old);
	unlock(before);
	return result;
}

// Tells whether a handler has come between Go and the faults that it turns into panics. One that has found dispatch may call it, and must stay in front.
static int hides_faults(int sig, const struct sigaction *seen) {
	disposition *d = &dispositions[sig];
	int is_first = !is_function(&d->foreign) || d->foreign.sa_handler == seen->sa_handler;
	return among(VITAL & FAULTS, sig) && is_function(&d->own) && is_function(seen) && !is_own(seen) && !is_dispatch(seen) && is_first;
}

// Repairs a change that no override has seen.
static void repair(int sig) {
	disposition *d = &dispositions[sig];
	struct sigaction seen = in_kernel(sig), replaced = seen;
	int dropped = seen.sa_handler == SIG_DFL && d->own.sa_handler != SIG_DFL && (among(VITAL, sig) || !mpiguard_has_host());
	int hides = !lacks_stack(&seen) && hides_faults(sig, &seen);
	if (!dropped && !hides && !lacks_stack(&seen)) return;
	// A second handler has found dispatch and may call it, so dispatch must not call that handler.
	if (is_function(&d->foreign) && !dropped && !hides && !is_dispatch(&seen) && !is_own(&seen)) install_on_stack(sig, seen, &replaced);
	else install_foreign(sig, seen, &replaced);
	if (replaced.sa_handler != seen.sa_handler) next_sigaction(sig, &replaced, NULL); // Another thread was quicker.
	overruled.late |= 1u << sig;
}

// A foreign handler that dispatch holds stays, behind the crash handler.
static void replace_own(int sig, const struct sigaction *action, struct sigaction *replaced) {
	disposition *d = &dispositions[sig];
	struct sigaction now = in_kernel(sig);
	if (replaced) *replaced = is_dispatch(&now) ? d->own : now;
	if (!is_dispatch(&now)) {
		d->foreign = default_action;
		next_sigaction(sig, action, NULL);
	}
	d->own = *action;
	d->before_report = 0;
}

void mpiguard_set_crash_handler(int sig, const struct sigaction *action, struct sigaction *replaced) {
	sigset_t before = lock();
	repair(sig);
	crash_handler = action->sa_handler;
	replace_own(sig, action, replaced);
	unlock(before);
}

void mpiguard_unset_crash_handler(int sig, const struct sigaction *replaced) {
	sigset_t before = lock();
	struct sigaction now = in_kernel(sig);
	if (now.sa_handler == crash_handler || is_dispatch(&now)) replace_own(sig, replaced, NULL);
	else if (dispositions[sig].own.sa_handler == crash_handler) dispositions[sig].own = *replaced;
	unlock(before);
}

// Runs the handler that a crash would have met without ours. Go's own is left out: it would print the stacks again.
void mpiguard_call_foreign_handler(const struct sigaction *replaced, siginfo_t *info, void *context) {
	disposition d = look_up(info->si_signo);
	const struct sigaction *earlier = is_own(replaced) ? &before_go[info->si_signo] : replaced;
	if (is_function(&d.foreign) && (d.before_report || may_be_intended(&d, info))) return; // It has passed the signal on to us.
	if (lacks_stack(&d.foreign) && d.ends_process) return; // It would replace the status, and end ranks that could recover.
	if (is_function(&d.foreign)) earlier = &d.foreign;
	if (!is_own(earlier)) mpiguard_call_handler(earlier, info, context);
}

static __thread sigset_t mask_at_fork;

// A signal must not reach the child before it has lost our handlers.
static void before_fork(void) {
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &mask_at_fork);
}

static void after_fork(void) { pthread_sigmask(SIG_SETMASK, &mask_at_fork, NULL); }

// No Go runs in a fork made by C code, so it gets the dispositions that it would have had without us.
static void leave_child(void) {
	for (int sig = 1; sig < MPIGUARD_SIGNALS; sig++) {
		struct sigaction now = in_kernel(sig), theirs = before_go[sig];
		if (!is_own(&now) && !is_dispatch(&now)) continue;
		// As a library, we take the others only while the host has left them at their default.
		if (mpiguard_has_host() && !among(VITAL | 1u << SIGPIPE, sig)) theirs = default_action;
		if (is_dispatch(&now) && is_function(&dispositions[sig].foreign)) theirs = dispositions[sig].foreign;
		next_sigaction(sig, &theirs, NULL);
	}
	after_fork();
}

// Go's runtime hides the handlers that it replaces. As a library, it starts in a constructor too.
__attribute__((constructor(101))) static void look_before_go(void) {
	mpiguard_evict_ucx_handlers();
	for (int sig = 1; sig < MPIGUARD_SIGNALS; sig++) before_go[sig] = in_kernel(sig);
	pthread_atfork(before_fork, after_fork, leave_child);
}

int mpiguard_ignored_at_start(int sig) { return before_go[sig].sa_handler == SIG_IGN; }

// Takes the bounds of the Go code, and finds Go's handlers if no override has seen them being installed.
void mpiguard_know_go(uintptr_t start, uintptr_t end) {
	sigset_t before = lock();
	mpiguard_go_start = start, mpiguard_go_end = end, process = getpid();
	for (int sig = 1; sig < MPIGUARD_SIGNALS; sig++) {
		struct sigaction now = in_kernel(sig);
		if (mpiguard_is_go((uintptr_t)now.sa_handler)) dispositions[sig].own = go_action = now;
	}
	for (int sig = 1; sig < MPIGUARD_SIGNALS && !mpiguard_has_host(); sig++)
		if (among(STOPS, sig) && mpiguard_ignored_at_start(sig) && !is_function(&dispositions[sig].own)) dispositions[sig].own = before_go[sig];
	unlock(before);
}

// Tells whether Go is a library, whose host handles or ignores the signal. The MPI library's handlers are not the host's.
int mpiguard_belongs_to_host(int sig) {
	struct sigaction now;
	mpiguard_set_foreign_handler(sig, NULL, &now);
	if (is_own(&now)) now = among(VITAL, sig) ? before_go[sig] : default_action;
	return mpiguard_has_host() && now.sa_handler != SIG_DFL && !mpiguard_is_library_code((void *)now.sa_handler);
}

void mpiguard_share_signals(uint32_t signals) { __atomic_store_n(&events, signals, __ATOMIC_RELAXED); }

void mpiguard_save_handlers(mpiguard_handlers *saved) {
	sigset_t before = lock();
	for (int sig = 1; sig < MPIGUARD_SIGNALS; sig++) saved->of[sig] = visible(sig);
	saved->overruled = overruled;
	unlock(before);
}

void mpiguard_restore_handlers(mpiguard_handlers *saved, int only_the_librarys) {
	mpiguard_handlers now;
	mpiguard_save_handlers(&now);
	for (int sig = 1; sig < MPIGUARD_SIGNALS; sig++) {
		if (only_the_librarys && !mpiguard_is_library_code((void *)now.of[sig].sa_handler)) continue;
		sigset_t before = lock();
		if (now.of[sig].sa_handler != saved->of[sig].sa_handler) install_foreign(sig, saved->of[sig], NULL);
		overruled.of[sig] = saved->overruled.of[sig];
		unlock(before);
	}
}

// Repairs every signal, and hands over the handlers that have been overruled since the last call.
void mpiguard_review_handlers(mpiguard_overruled *found) {
	sigset_t before = lock();
	for (int sig = 1; sig < MPIGUARD_SIGNALS; sig++)
		if (is_tracked(sig)) repair(sig);
	*found = overruled;
	overruled = (mpiguard_overruled){0};
	unlock(before);
}
