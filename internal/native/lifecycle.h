#pragma once
#include "shim.h"

int mpiguard_init(void);
int mpiguard_finalize(void);
void mpiguard_abort(int status);
int mpiguard_thread_level(void);
int mpiguard_tag_limit(void);
const char *mpiguard_library_path(void);

// Set once a thread has crashed in C, where it may hold the library's lock.
extern int mpiguard_crashed;
