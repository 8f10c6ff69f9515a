//go:build !nointerpose

// Every call of libc that installs a signal handler leads to native/signals.c.
#define _GNU_SOURCE
#include "../native/signals.h"

#include <stddef.h>

extern void x_cgo_sigaction(void) __attribute__((weak));

// Go's runtime makes all its calls from one short function, and with the same flags.
static int comes_from_go(void *caller, const struct sigaction *action) {
	enum { LONGEST_FUNCTION = 4096, FLAGS = SA_SIGINFO | SA_ONSTACK | SA_RESTART };
	return (uintptr_t)caller - (uintptr_t)x_cgo_sigaction < LONGEST_FUNCTION && action && (action->sa_flags & FLAGS) == FLAGS;
}

__attribute__((weak)) int sigaction(int sig, const struct sigaction *action, struct sigaction *old) {
	if (comes_from_go(__builtin_return_address(0), action)) return mpiguard_set_go_handler(sig, action, old);
	return mpiguard_set_foreign_handler(sig, action, old);
}

// The older calls do not pass through the symbol sigaction.
static sighandler_t set_handler(int sig, sighandler_t handler, int flags) {
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
	if (handler == SIG_ERR) sig = 0; // That gives EINVAL.
	return mpiguard_set_foreign_handler(sig, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

__attribute__((weak)) sighandler_t signal(int sig, sighandler_t handler) { return set_handler(sig, handler, SA_RESTART); }
__attribute__((weak)) sighandler_t bsd_signal(int sig, sighandler_t handler) { return set_handler(sig, handler, SA_RESTART); }
__attribute__((weak)) sighandler_t ssignal(int sig, sighandler_t handler) { return set_handler(sig, handler, SA_RESTART); }

// This is what signal becomes under -std=c99.
__attribute__((weak)) sighandler_t __sysv_signal(int sig, sighandler_t handler) { return set_handler(sig, handler, SA_RESETHAND | SA_NODEFER); }
__attribute__((weak)) sighandler_t sysv_signal(int sig, sighandler_t handler) { return set_handler(sig, handler, SA_RESETHAND | SA_NODEFER); }

__attribute__((weak)) int sigignore(int sig) { return set_handler(sig, SIG_IGN, 0) == SIG_ERR ? -1 : 0; }

__attribute__((weak)) sighandler_t sigset(int sig, sighandler_t handler) {
	struct sigaction action = {.sa_handler = handler}, old;
	if (mpiguard_set_foreign_handler(sig, handler == SIG_HOLD ? NULL : &action, &old) != 0) return SIG_ERR;
	sigset_t one, before;
	sigemptyset(&one);
	sigaddset(&one, sig);
	pthread_sigmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &one, &before);
	return sigismember(&before, sig) ? SIG_HOLD : old.sa_handler;
}
