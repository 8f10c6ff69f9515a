#pragma once
#include "../launcher/plan.h"
#include "shim.h"

#include <signal.h>

enum { MPIGUARD_SIGNALS = 32, MPIGUARD_FRAMES = 48 };

typedef struct {
	struct sigaction of[MPIGUARD_SIGNALS];
} mpiguard_handlers;

typedef struct {
	int signal, depth;
	uintptr_t frames[MPIGUARD_FRAMES];
} mpiguard_crash;

void mpiguard_save_handlers(mpiguard_handlers *saved);
void mpiguard_restore_handlers(mpiguard_handlers *saved, int only_the_librarys);
int mpiguard_ignored_at_start(int sig);

void mpiguard_catch_crashes(uint32_t signals, int pipe, int copy, uintptr_t go_start, uintptr_t go_end, char *prefix, mpiguard_endings *end);
void mpiguard_release_crashes(void);
void mpiguard_die_alone(int on);
void mpiguard_run_earlier_handler(void);
void mpiguard_report_library_abort(void);
uintptr_t mpiguard_locate(uintptr_t pc, const char **symbol, const char **file);
