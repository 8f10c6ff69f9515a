// Reductions that a library gets wrong. quirks.go lists them.
#include "shim.h"

#include <string.h>

static MPI_Op wrapping_sum, unsigned_min, unsigned_max;

#define EACH(T, result) \
	for (int i = 0; i < *n; i++) { \
		T a = ((T *)in)[i], b = ((T *)inout)[i]; \
		((T *)inout)[i] = (result); \
	}

// Signed and unsigned sums have the same bits.
#define UNSIGNED_OPERATION(name, result) \
	static void name(void *in, void *inout, int *n, MPI_Datatype *type) { \
		if (*type == MPI_UINT8_T || *type == MPI_INT8_T) EACH(uint8_t, result) \
		else if (*type == MPI_UINT16_T || *type == MPI_INT16_T) EACH(uint16_t, result) \
		else if (*type == MPI_UINT32_T) EACH(uint32_t, result) \
		else EACH(uint64_t, result) \
	}

UNSIGNED_OPERATION(add, a + b)
UNSIGNED_OPERATION(lesser, a < b ? a : b)
UNSIGNED_OPERATION(greater, a > b ? a : b)

int mpiguard_make_reductions(void) {
	TRY(MPI_Op_create(add, 1, &wrapping_sum));
	TRY(MPI_Op_create(lesser, 1, &unsigned_min));
	return OURS(MPI_Op_create(greater, 1, &unsigned_max));
}

static int saturates(MPI_Op op, MPI_Datatype type) {
	return MPIGUARD_OPEN_MPI && op == MPI_SUM && (type == MPI_INT8_T || type == MPI_UINT8_T || type == MPI_INT16_T || type == MPI_UINT16_T);
}

MPI_Op mpiguard_integer_reduction(MPI_Op theirs, MPI_Datatype type) {
	if (saturates(theirs, type)) return wrapping_sum;
	if (MPIGUARD_MPICH == 4 && (type == MPI_UINT8_T || type == MPI_UINT16_T || type == MPI_UINT32_T || type == MPI_UINT64_T))
		return theirs == MPI_MIN ? unsigned_min : theirs == MPI_MAX ? unsigned_max : theirs;
	return theirs;
}

int mpiguard_reduce(char *send, char *recv, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm) {
	if (MPIGUARD_MPICH != 4 || send != MPI_IN_PLACE || root == 0) return MPI_Reduce(send, recv, count, type, op, root, comm);
	int size;
	MPI_Type_size(type, &size);
	if (!(send = malloc((size_t)count * size))) return MPI_ERR_NO_MEM;
	memcpy(send, recv, (size_t)count * size);
	int code = MPI_Reduce(send, recv, count, type, op, root, comm);
	free(send);
	return code;
}

// A window takes no operation of ours, but less than 16 bytes never reach the vector code.
int mpiguard_accumulate(char *buf, int64_t count, int element, int target, int64_t at, int op, MPI_Win win) {
	MPI_Datatype type = mpiguard_type(element);
	int size, *unit, found;
	MPI_Type_size(type, &size);
	int64_t piece = 1 << 30;
	if (saturates(mpiguard_op(op), type)) piece = 8 / size;
	if (count > piece) TRY(MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &unit, &found));
	if (count > piece && piece * size % *unit) piece = 1 << 30; // An adopted window's unit can be anything.
	for (;; buf += piece * size, at += piece * size / *unit) {
		int n = count < piece ? count : piece;
		TRY(MPI_Accumulate(buf, n, type, target, at, n, type, mpiguard_op(op), win));
		if ((count -= n) == 0) return MPI_SUCCESS;
	}
}
