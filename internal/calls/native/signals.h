#pragma once
#include <signal.h>
#include <stdint.h>

enum { MPIGUARD_SIGNALS = 32 };

// For each signal, this has the address of a foreign handler that has been overruled for lack of SA_ONSTACK, or 0.
typedef struct {
	uintptr_t of[MPIGUARD_SIGNALS];
	uint32_t late; // the signals that no override saw being taken
} mpiguard_overruled;

typedef struct {
	struct sigaction of[MPIGUARD_SIGNALS];
	mpiguard_overruled overruled;
} mpiguard_handlers;

// These three are sigaction for foreign code, for Go's runtime, and for our crash handler.
int mpiguard_set_foreign_handler(int sig, const struct sigaction *action, struct sigaction *old);
int mpiguard_set_go_handler(int sig, const struct sigaction *action, struct sigaction *old);
void mpiguard_set_crash_handler(int sig, const struct sigaction *action, struct sigaction *replaced);
void mpiguard_unset_crash_handler(int sig, const struct sigaction *replaced);

// These are the bounds of the Go code. Both are 0 until Go's initializers have called mpiguard_know_go.
extern uintptr_t mpiguard_go_start, mpiguard_go_end;
static inline int mpiguard_is_go(uintptr_t pc) { return pc >= mpiguard_go_start && pc < mpiguard_go_end; }

void mpiguard_know_go(uintptr_t start, uintptr_t end);
uintptr_t mpiguard_pc_of(void *context);
int mpiguard_has_host(void);
int mpiguard_belongs_to_host(int sig);
int mpiguard_ignored_at_start(int sig);

void mpiguard_save_handlers(mpiguard_handlers *saved);
void mpiguard_restore_handlers(mpiguard_handlers *saved, int only_the_librarys);
void mpiguard_review_handlers(mpiguard_overruled *overruled);
void mpiguard_share_signals(uint32_t events);
void mpiguard_call_handler(const struct sigaction *action, siginfo_t *info, void *context);
void mpiguard_call_foreign_handler(const struct sigaction *replaced, siginfo_t *info, void *context);
