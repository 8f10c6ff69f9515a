#pragma once
#include "../../process/launcher/plan.h"
#include "signals.h"
#include "shim.h"

enum { MPIGUARD_FRAMES = 48 };

typedef struct {
	int signal, depth;
	uintptr_t frames[MPIGUARD_FRAMES];
} mpiguard_crash;

void mpiguard_catch_crashes(uint32_t signals, int pipe, int go_output, char *prefix, mpiguard_endings *end);
void mpiguard_release_crashes(void);
void mpiguard_die_alone(int on);
void mpiguard_run_earlier_handler(void);
void mpiguard_report_library_abort(void);
void mpiguard_let_launcher_act(void);
