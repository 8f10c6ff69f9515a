#pragma once
#include "ulfm.h"

void mpiguard_look_out(mpiguard_handle comm, int tag, mpiguard_handle mortal, int64_t nanoseconds, int socket);
