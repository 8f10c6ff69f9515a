#pragma once
#include "shim.h"

int mpiguard_init(void);
int mpiguard_finalize(void);
void mpiguard_abort(int status);
int mpiguard_thread_level(void);
int mpiguard_tag_limit(void);
const char *mpiguard_library_path(void);
