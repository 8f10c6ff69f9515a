#pragma once
#include "shim.h"

int mpiguard_init(void);
int mpiguard_finalize(void);
int mpiguard_abort_world(int status);
int mpiguard_await(int *flag, int milliseconds);
int mpiguard_thread_level(void);
int mpiguard_choose_as_if_threaded(void);
int mpiguard_tag_limit(void);
const char *mpiguard_library_path(void);
int mpiguard_has_standard_abi(void);

// Set once a thread has crashed in C, where it may hold the library's lock.
extern int mpiguard_crashed;
