// Over shared memory, the component rdma of Open MPI 4 has the target's processor carry out a compare-and-swap of 8 bytes, and
// crashes if the target is the caller. We then give the processor that same instruction ourselves.
#include "win.h"

#include <string.h>

// A window that needs this has an attribute with one more than the caller's rank.
static int key = MPI_KEYVAL_INVALID;

// Open MPI's windows are made one at a time, and each component puts its own name into a new one.
int mpiguard_note_own_swaps(mpiguard_handle handle, int rank) {
	MPI_Win win = (MPI_Win)handle;
	char name[MPI_MAX_OBJECT_NAME];
	int length, made = key;
	TRY(MPI_Win_get_name(win, name, &length));
	if (strncmp(name, "rdma ", strlen("rdma "))) return MPI_SUCCESS;
	if (made == MPI_KEYVAL_INVALID) TRY(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN, &made, NULL));
	__atomic_store_n(&key, made, __ATOMIC_RELEASE);
	return OURS(MPI_Win_set_attr(win, made, (void *)(intptr_t)(rank + 1)));
}

static int is_own(MPI_Win win, int target) {
	int known = __atomic_load_n(&key, __ATOMIC_ACQUIRE), found = 0;
	void *value;
	if (known != MPI_KEYVAL_INVALID) MPI_Win_get_attr(win, known, &value, &found);
	return found && (intptr_t)value == target + 1;
}

// buf holds the result, the replacement and the expected value.
int mpiguard_compare_and_swap(char *buf, int size, MPI_Datatype type, int target, int64_t at, MPI_Win win) {
	// The library swaps narrower elements under a lock, which works.
	if (size != sizeof(uint64_t) || !is_own(win, target)) return OURS(MPI_Compare_and_swap(buf + size, buf + 2 * size, buf, type, target, at, win));
	char *base;
	int *unit, found;
	TRY(MPI_Win_flush(target, win));
	TRY(MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found));
	TRY(MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &unit, &found));
	uint64_t *words = (uint64_t *)buf;
	words[0] = __sync_val_compare_and_swap((uint64_t *)(base + at * *unit), words[2], words[1]);
	return MPI_SUCCESS;
}
