#pragma once
#include "ulfm.h"

void mpiguard_look_out(mpiguard_handle comm, int tag, mpiguard_handle deaths_in, int64_t nanoseconds, int socket);
