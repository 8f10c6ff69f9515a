#include "shim.h"

// In the order of the codes in element.go.
const MPI_Datatype mpiguard_types[] = {
	MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
	MPI_FLOAT, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_BOOL,
};

#define THEIRS(name, theirs, scalars) theirs,
#define OUR_OWN(name, theirs, scalars) {#name, scalars},

const MPI_Op mpiguard_ops[] = {MPI_OP_NULL, MPIGUARD_OPERATIONS(THEIRS)};
const mpiguard_operation mpiguard_operations[] = {{""}, MPIGUARD_OPERATIONS(OUR_OWN)};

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
