#pragma once
#include "shim.h"

enum { MPIGUARD_CREATE, MPIGUARD_ALLOCATE, MPIGUARD_SHARED };
enum { MPIGUARD_PUT, MPIGUARD_GET, MPIGUARD_ACCUMULATE, MPIGUARD_FETCH_AND_OP, MPIGUARD_COMPARE_AND_SWAP };
enum {
	MPIGUARD_FENCE, MPIGUARD_LOCK_SHARED, MPIGUARD_LOCK_EXCLUSIVE, MPIGUARD_UNLOCK, MPIGUARD_FLUSH,
	MPIGUARD_LOCK_ALL, MPIGUARD_UNLOCK_ALL, MPIGUARD_FLUSH_ALL, MPIGUARD_SYNC,
};

typedef struct {
	mpiguard_handle win;
	char *base;
	int64_t bytes;
	int code, unit;
} mpiguard_memory;

mpiguard_memory mpiguard_win_make(mpiguard_handle comm, int flavor, char *base, int padding, int64_t bytes, int unit);
mpiguard_memory mpiguard_win_own(mpiguard_handle win);
mpiguard_memory mpiguard_win_query(mpiguard_handle win, int rank);
void mpiguard_access(mpiguard_handle win, int access, char *buf, int64_t count, int type, int target, int64_t displacement, int op, int *code);
int mpiguard_note_own_swaps(mpiguard_handle win, int rank);
int mpiguard_compare_and_swap(char *buf, int size, MPI_Datatype type, int target, int64_t displacement, MPI_Win win);
void mpiguard_win_sync(mpiguard_handle win, int sync, int target, int *code);
