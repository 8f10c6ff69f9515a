// Reductions that a library gets wrong. quirks_table.go lists them.
#include "shim.h"

#include <string.h>

static MPI_Op wrapping_sum, unsigned_min, unsigned_max;

#define EACH(T, result) \
	for (int i = 0; i < *n; i++) { \
		T a = ((T *)in)[i], b = ((T *)inout)[i]; \
		((T *)inout)[i] = (result); \
	}

// These also know C's and Fortran's own names for the types, since the wrappers pass foreign calls through here.
static int small_signed_width(MPI_Datatype type) {
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER2)
	if (type == MPI_INTEGER1 || type == MPI_INTEGER2) return type == MPI_INTEGER1 ? 1 : 2;
#endif
	return type == MPI_INT8_T || type == MPI_SIGNED_CHAR ? 1 : type == MPI_INT16_T || type == MPI_SHORT ? 2 : 0;
}

static int unsigned_width(MPI_Datatype type) {
	if (type == MPI_UINT8_T || type == MPI_UNSIGNED_CHAR) return 1;
	if (type == MPI_UINT16_T || type == MPI_UNSIGNED_SHORT) return 2;
	if (type == MPI_UINT32_T || type == MPI_UNSIGNED) return 4;
	return type == MPI_UINT64_T || type == MPI_UNSIGNED_LONG || type == MPI_UNSIGNED_LONG_LONG ? 8 : 0;
}

// Signed and unsigned sums have the same bits.
#define UNSIGNED_OPERATION(name, result) \
	static void name(void *in, void *inout, int *n, MPI_Datatype *type) { \
		int width = small_signed_width(*type) + unsigned_width(*type); \
		if (width == 1) EACH(uint8_t, result) \
		else if (width == 2) EACH(uint16_t, result) \
		else if (width == 4) EACH(uint32_t, result) \
		else EACH(uint64_t, result) \
	}

UNSIGNED_OPERATION(add, a + b)
UNSIGNED_OPERATION(lesser, a < b ? a : b)
UNSIGNED_OPERATION(greater, a > b ? a : b)

// Min and Max as Go has them: any NaN wins, and -0 is less than 0. The result has
// the same bits in whichever order the operands come. Where a and b are equal,
// each comparison picks a different one, and combining their bits settles the sign.
#define FLOAT_KERNEL(name, Float, Bits, beats, combine) \
	WIDEST static void name(char *in, char *inout, size_t bytes) { \
		typedef Float floats __attribute__((vector_size(32))); \
		typedef Bits bits __attribute__((vector_size(32))); \
		const Float nan = __builtin_nan(""); \
		size_t at = 0; \
		for (; at + sizeof(floats) <= bytes; at += sizeof(floats)) { \
			floats a, b; \
			memcpy(&a, in + at, sizeof a); \
			memcpy(&b, inout + at, sizeof b); \
			bits first = a beats b, second = b beats a, unordered = (a != a) | (b != b); \
			bits result = ((first & (bits)a) | (~first & (bits)b)) combine ((second & (bits)b) | (~second & (bits)a)); \
			result = (unordered & (bits)((floats){0} + nan)) | (~unordered & result); \
			memcpy(inout + at, &result, sizeof result); \
		} \
		for (; at < bytes; at += sizeof(Float)) { \
			union { Float value; Bits bits; } a = {*(Float *)(in + at)}, b = {*(Float *)(inout + at)}, tie = {.bits = a.bits combine b.bits}; \
			*(Float *)(inout + at) = a.value beats b.value ? a.value : b.value beats a.value ? b.value : a.value == b.value ? tie.value : nan; \
		} \
	}

#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDEST __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST
#endif

FLOAT_KERNEL(least32, float, int32_t, <, |)
FLOAT_KERNEL(least64, double, int64_t, <, |)
FLOAT_KERNEL(most32, float, int32_t, >, &)
FLOAT_KERNEL(most64, double, int64_t, >, &)

static void least(void *in, void *inout, int *n, MPI_Datatype *type) {
	if (*type == MPI_FLOAT) least32(in, inout, *n * sizeof(float));
	else least64(in, inout, *n * sizeof(double));
}

static void most(void *in, void *inout, int *n, MPI_Datatype *type) {
	if (*type == MPI_FLOAT) most32(in, inout, *n * sizeof(float));
	else most64(in, inout, *n * sizeof(double));
}

MPI_Op mpiguard_float_min, mpiguard_float_max;

int mpiguard_make_reductions(void) {
	TRY(PMPI_Op_create(least, 1, &mpiguard_float_min));
	TRY(PMPI_Op_create(most, 1, &mpiguard_float_max));
	TRY(PMPI_Op_create(add, 1, &wrapping_sum));
	TRY(PMPI_Op_create(lesser, 1, &unsigned_min));
	return OURS(PMPI_Op_create(greater, 1, &unsigned_max));
}

static int saturates(MPI_Op op, MPI_Datatype type) {
	return mpiguard_has(MPIGUARD_SATURATES) && op == MPI_SUM && (small_signed_width(type) || unsigned_width(type) == 1 || unsigned_width(type) == 2);
}

// Before Init has made our own, it gives the library's.
MPI_Op mpiguard_integer_reduction(MPI_Op theirs, MPI_Datatype type) {
	if (!unsigned_max) return theirs;
	if (saturates(theirs, type)) return wrapping_sum;
	// Open MPI 4 has that fault too, for one type that Go never sends.
	int signs = mpiguard_has(MPIGUARD_SIGNS_UNSIGNED) || (MPIGUARD_ABI == MPIGUARD_ABI_OPEN_MPI && type == MPI_UNSIGNED_LONG);
	if (signs && (theirs == MPI_MIN || theirs == MPI_MAX) && unsigned_width(type)) return theirs == MPI_MIN ? unsigned_min : unsigned_max;
	return theirs;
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
