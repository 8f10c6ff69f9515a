#pragma once
#include "shim.h"

static inline mpiguard_handle mpiguard_world(void) { return (mpiguard_handle)MPI_COMM_WORLD; }
static inline mpiguard_handle mpiguard_self(void) { return (mpiguard_handle)MPI_COMM_SELF; }

mpiguard_made mpiguard_dup(mpiguard_handle comm);
mpiguard_made mpiguard_split(mpiguard_handle comm, int color, int key);
mpiguard_made mpiguard_split_shared(mpiguard_handle comm);
mpiguard_made mpiguard_cart(mpiguard_handle comm, int axes, int *ranks, int *periodic);
mpiguard_made mpiguard_cart_sub(mpiguard_handle comm, int *kept);
mpiguard_made mpiguard_create(mpiguard_handle comm, int count, int *ranks);
mpiguard_made mpiguard_create_group(int runs, int *ranges, int purpose);
int mpiguard_app_num(void);
