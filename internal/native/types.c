#include "shim.h"

// Both tables are in the order of types.go.

const MPI_Datatype mpiguard_types[] = {
	MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
	MPI_FLOAT, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_BOOL,
};

const MPI_Op mpiguard_ops[] = {
	MPI_OP_NULL, MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR,
	MPI_BAND, MPI_BOR, MPI_BXOR, MPI_REPLACE, MPI_NO_OP,
};

// Open MPI has no large-count calls, so more than INT_MAX elements become one of a derived type.
mpiguard_span mpiguard_long_span(int64_t count, MPI_Datatype element) {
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
