#include "win.h"

mpiguard_memory mpiguard_win_make(mpiguard_handle handle, int flavor, char *base, int padding, int64_t bytes, int unit) {
	MPI_Comm comm = (MPI_Comm)handle;
	MPI_Win win = MPI_WIN_NULL;
	int code = OURS(flavor == MPIGUARD_CREATE ? MPI_Win_create(base - padding, bytes, unit, MPI_INFO_NULL, comm, &win)
		: (flavor == MPIGUARD_SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(bytes, unit, MPI_INFO_NULL, comm, &base, &win));
	// With no memory the address is arbitrary, and Go's collector must not see it.
	return (mpiguard_memory){(mpiguard_handle)win, bytes && !code ? base : NULL, bytes, code, unit};
}

mpiguard_memory mpiguard_win_own(mpiguard_handle win) {
	MPI_Aint *bytes;
	int *unit, found;
	int code = OURS(MPI_Win_get_attr((MPI_Win)win, MPI_WIN_SIZE, &bytes, &found));
	if (code == MPI_SUCCESS) code = OURS(MPI_Win_get_attr((MPI_Win)win, MPI_WIN_DISP_UNIT, &unit, &found));
	if (code != MPI_SUCCESS) return (mpiguard_memory){.code = code};
	return (mpiguard_memory){win, NULL, *bytes, code, *unit};
}

mpiguard_memory mpiguard_win_query(mpiguard_handle win, int rank) {
	MPI_Aint bytes = 0;
	int unit = 0;
	char *base = NULL;
	int code = OURS(MPI_Win_shared_query((MPI_Win)win, rank, &bytes, &unit, &base));
	return (mpiguard_memory){win, bytes ? base : NULL, bytes, code, unit};
}

// For the two atomic accesses, buf holds the result, the operand and the value to compare with.
void mpiguard_access(mpiguard_handle handle, int access, char *buf, int64_t count, int type, int target, int64_t at, int op, int *result) {
	MPI_Win win = (MPI_Win)handle;
	mpiguard_span s = mpiguard_span_of(count, type);
	int code = MPI_ERR_INTERN, size = 0;
	if (access >= MPIGUARD_FETCH_AND_OP) MPI_Type_size(s.type, &size);
	switch (access) {
	case MPIGUARD_PUT: code = OURS(MPI_Put(buf, s.count, s.type, target, at, s.count, s.type, win)); break;
	case MPIGUARD_GET: code = OURS(MPI_Get(buf, s.count, s.type, target, at, s.count, s.type, win)); break;
	case MPIGUARD_ACCUMULATE: code = mpiguard_accumulate(buf, count, type, target, at, op, win); break;
	case MPIGUARD_FETCH_AND_OP: code = OURS(MPI_Fetch_and_op(buf + size, buf, s.type, target, at, mpiguard_op(op), win)); break;
	case MPIGUARD_COMPARE_AND_SWAP: code = mpiguard_compare_and_swap(buf, size, s.type, target, at, win); break;
	}
	mpiguard_span_free(s);
	*result = code;
}

static int synchronize(MPI_Win win, int sync, int target) {
	switch (sync) {
	case MPIGUARD_FENCE: return OURS(MPI_Win_fence(0, win));
	case MPIGUARD_LOCK_SHARED: return OURS(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win));
	case MPIGUARD_LOCK_EXCLUSIVE: return OURS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win));
	case MPIGUARD_UNLOCK: return OURS(MPI_Win_unlock(target, win));
	case MPIGUARD_FLUSH: return OURS(MPI_Win_flush(target, win));
	case MPIGUARD_LOCK_ALL: return OURS(MPI_Win_lock_all(0, win));
	case MPIGUARD_UNLOCK_ALL: return OURS(MPI_Win_unlock_all(win));
	case MPIGUARD_FLUSH_ALL: return OURS(MPI_Win_flush_all(win));
	case MPIGUARD_SYNC: return OURS(MPI_Win_sync(win));
	}
	return MPI_ERR_INTERN;
}

void mpiguard_win_sync(mpiguard_handle win, int sync, int target, int *code) { *code = synchronize((MPI_Win)win, sync, target); }
