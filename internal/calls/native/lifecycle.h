#pragma once
#include "shim.h"

// The interposer calls after_pmix_init in the middle of MPI_Init, before that waits for the other ranks.
int mpiguard_init(void (*after_pmix_init)(void));
extern void (*mpiguard_after_pmix_init)(void);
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
