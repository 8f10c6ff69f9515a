#include "shim.h"

#include <limits.h>

// Both tables are in the order of types.go.

MPI_Datatype mpiguard_type(int type) {
	static const MPI_Datatype types[] = {
		MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
		MPI_FLOAT, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_BOOL,
	};
	return types[type];
}

MPI_Op mpiguard_op(int op) {
	static const MPI_Op ops[] = {
		MPI_OP_NULL, MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR,
		MPI_BAND, MPI_BOR, MPI_BXOR, MPI_REPLACE, MPI_NO_OP,
	};
	return ops[op];
}

// Open MPI has no large-count calls, so more than INT_MAX elements become one of a derived type.
mpiguard_span mpiguard_span_of(int64_t count, int type) {
	MPI_Datatype element = mpiguard_type(type);
	if (count <= INT_MAX) return (mpiguard_span){(int)count, 0, element};

	const int64_t chunk = 1 << 30;
	int size, lengths[] = {count / chunk, count % chunk};
	MPI_Datatype parts[] = {MPI_DATATYPE_NULL, element}, whole;
	MPI_Type_size(element, &size);
	MPI_Aint offsets[] = {0, (count - lengths[1]) * size};
	MPI_Type_contiguous(chunk, element, &parts[0]);
	MPI_Type_create_struct(2, lengths, offsets, parts, &whole);
	MPI_Type_commit(&whole);
	MPI_Type_free(&parts[0]);
	return (mpiguard_span){1, 1, whole};
}

void mpiguard_span_free(mpiguard_span *span) {
	if (span->derived) MPI_Type_free(&span->type);
}

mpiguard_status mpiguard_status_of(int code, const MPI_Status *status) {
	int source = status->MPI_SOURCE, bytes = 0;
	if (source == MPI_PROC_NULL) return (mpiguard_status){0, code, MPIGUARD_PROC_NULL, MPIGUARD_ANY_TAG};
	MPI_Get_count(status, MPI_BYTE, &bytes);
	MPI_Count all = bytes;
	if (bytes == MPI_UNDEFINED) MPI_Get_elements_x(status, MPI_BYTE, &all);
	return (mpiguard_status){all, code, source, status->MPI_TAG};
}
