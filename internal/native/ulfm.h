#pragma once
#include "shim.h"

int mpiguard_revoke(mpiguard_handle comm);
int mpiguard_revoked(mpiguard_handle comm);
int mpiguard_shrink(mpiguard_handle comm, mpiguard_handle *made);
int mpiguard_agree(mpiguard_handle comm, int *flags);
int mpiguard_failed(mpiguard_handle comm, int acknowledge, int *ranks, int room, int *n);

// These are in agreement.c.
int mpiguard_threads_take_turns(void);
void mpiguard_begin_agreement(void);
void mpiguard_end_agreement(void);
