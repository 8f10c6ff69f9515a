#pragma once
#include "shim.h"

static inline mpiguard_handle mpiguard_world(void) { return (mpiguard_handle)MPI_COMM_WORLD; }
static inline mpiguard_handle mpiguard_self(void) { return (mpiguard_handle)MPI_COMM_SELF; }

int mpiguard_dup(mpiguard_handle comm, mpiguard_handle *made);
int mpiguard_split(mpiguard_handle comm, int by_memory, int color, int key, mpiguard_handle *made);
int mpiguard_cart(mpiguard_handle comm, int axes, int *ranks, int *periodic, mpiguard_handle *made);
int mpiguard_cart_sub(mpiguard_handle comm, int *kept, mpiguard_handle *made);
int mpiguard_create(mpiguard_handle comm, int count, int *ranks, mpiguard_handle *made);
int mpiguard_create_group(int runs, int *ranges, int purpose, mpiguard_handle *made);
int mpiguard_app_num(void);
