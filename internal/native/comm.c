#include "comm.h"

static int returning(MPI_Comm comm, mpiguard_handle *made) {
	if (comm == MPI_COMM_NULL) return MPI_SUCCESS;
	*made = (mpiguard_handle)comm;
	return OURS(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
}

int mpiguard_dup(mpiguard_handle comm, mpiguard_handle *made) {
	MPI_Comm copy;
	TRY(MPI_Comm_dup((MPI_Comm)comm, &copy));
	return returning(copy, made);
}

int mpiguard_split(mpiguard_handle comm, int by_memory, int color, int key, mpiguard_handle *made) {
	MPI_Comm part;
	if (by_memory) TRY(MPI_Comm_split_type((MPI_Comm)comm, MPI_COMM_TYPE_SHARED, key, MPI_INFO_NULL, &part));
	else TRY(MPI_Comm_split((MPI_Comm)comm, color == MPIGUARD_UNDEFINED ? MPI_UNDEFINED : color, key, &part));
	return returning(part, made);
}

int mpiguard_cart(mpiguard_handle comm, int axes, int *ranks, int *periodic, mpiguard_handle *made) {
	MPI_Comm grid;
	TRY(MPI_Cart_create((MPI_Comm)comm, axes, ranks, periodic, 0, &grid));
	return returning(grid, made);
}
