#define _GNU_SOURCE
#include "comm.h"

#include <dlfcn.h>

int mpiguard_dup(mpiguard_handle comm, mpiguard_handle *made) {
	MPI_Comm copy;
	TRY(MPI_Comm_dup((MPI_Comm)comm, &copy));
	return mpiguard_made_comm(copy, made);
}

int mpiguard_split(mpiguard_handle comm, int by_memory, int color, int key, mpiguard_handle *made) {
	MPI_Comm part;
	if (by_memory) TRY(MPI_Comm_split_type((MPI_Comm)comm, MPI_COMM_TYPE_SHARED, key, MPI_INFO_NULL, &part));
	else TRY(MPI_Comm_split((MPI_Comm)comm, color == MPIGUARD_UNDEFINED ? MPI_UNDEFINED : color, key, &part));
	return mpiguard_made_comm(part, made);
}

int mpiguard_cart(mpiguard_handle comm, int axes, int *ranks, int *periodic, mpiguard_handle *made) {
	MPI_Comm grid;
	TRY(MPI_Cart_create((MPI_Comm)comm, axes, ranks, periodic, 0, &grid));
	return mpiguard_made_comm(grid, made);
}

int mpiguard_cart_sub(mpiguard_handle comm, int *kept, mpiguard_handle *made) {
	MPI_Comm part;
	TRY(MPI_Cart_sub((MPI_Comm)comm, kept, &part));
	return mpiguard_made_comm(part, made);
}

int mpiguard_create(mpiguard_handle comm, int count, int *ranks, mpiguard_handle *made) {
	MPI_Group all, group = MPI_GROUP_EMPTY;
	MPI_Comm part;
	TRY(MPI_Comm_group((MPI_Comm)comm, &all));
	int code = count ? OURS(MPI_Group_incl(all, count, ranks, &group)) : MPI_SUCCESS;
	MPI_Group_free(&all);
	if (code != MPI_SUCCESS) return code;
	code = OURS(MPI_Comm_create((MPI_Comm)comm, group, &part));
	if (count) MPI_Group_free(&group);
	return code == MPI_SUCCESS ? mpiguard_made_comm(part, made) : code;
}

// Open MPI makes the communicator by ordinary messages on the world, with the given tag, and a receive with MPI_ANY_TAG
// would take them. No receive of a program takes a negative tag, which only the function behind MPI_Comm_create_group allows.
static int create_unseen(MPI_Group group, int purpose, MPI_Comm *comm) {
	enum { UNUSED_BY_OPEN_MPI = -4, HIGHEST_PORTABLE_TAG = 32767 };
	int (*inner)(MPI_Comm, MPI_Group, int, MPI_Comm *) = dlsym(RTLD_DEFAULT, "ompi_comm_create_group");
	if (MPIGUARD_ABI == MPIGUARD_ABI_OPEN_MPI && inner) return OURS(inner(MPI_COMM_WORLD, group, UNUSED_BY_OPEN_MPI - purpose, comm)) ? MPI_ERR_INTERN : MPI_SUCCESS;
	return OURS(MPI_Comm_create_group(MPI_COMM_WORLD, group, HIGHEST_PORTABLE_TAG - purpose, comm));
}

int mpiguard_create_group(int runs, int *ranges, int purpose, mpiguard_handle *made) {
	MPI_Group world, group;
	MPI_Comm comm;
	TRY(MPI_Comm_group(MPI_COMM_WORLD, &world));
	int code = OURS(MPI_Group_range_incl(world, runs, (int(*)[3])ranges, &group));
	MPI_Group_free(&world);
	if (code != MPI_SUCCESS) return code;
	code = create_unseen(group, purpose, &comm);
	MPI_Group_free(&group);
	return code == MPI_SUCCESS ? mpiguard_made_comm(comm, made) : code;
}

int mpiguard_app_num(void) {
	int *number, found = 0;
	MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &found);
	return found && *number > 0 ? *number : 0;
}
