#define _GNU_SOURCE
#include "comm.h"

#include <dlfcn.h>

mpiguard_made mpiguard_dup(mpiguard_handle comm) {
	MPI_Comm copy;
	return mpiguard_made_comm(OURS(MPI_Comm_dup((MPI_Comm)comm, &copy)), &copy);
}

mpiguard_made mpiguard_split(mpiguard_handle comm, int color, int key) {
	MPI_Comm part;
	return mpiguard_made_comm(OURS(MPI_Comm_split((MPI_Comm)comm, color == MPIGUARD_UNDEFINED ? MPI_UNDEFINED : color, key, &part)), &part);
}

mpiguard_made mpiguard_split_shared(mpiguard_handle comm) {
	MPI_Comm part;
	return mpiguard_made_comm(OURS(MPI_Comm_split_type((MPI_Comm)comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &part)), &part);
}

mpiguard_made mpiguard_cart(mpiguard_handle comm, int axes, int *ranks, int *periodic) {
	MPI_Comm grid;
	return mpiguard_made_comm(OURS(MPI_Cart_create((MPI_Comm)comm, axes, ranks, periodic, 0, &grid)), &grid);
}

mpiguard_made mpiguard_cart_sub(mpiguard_handle comm, int *kept) {
	MPI_Comm part;
	return mpiguard_made_comm(OURS(MPI_Cart_sub((MPI_Comm)comm, kept, &part)), &part);
}

mpiguard_made mpiguard_create(mpiguard_handle comm, int count, int *ranks) {
	MPI_Group all, group = MPI_GROUP_EMPTY;
	MPI_Comm part;
	int code = OURS(MPI_Comm_group((MPI_Comm)comm, &all));
	if (code != MPI_SUCCESS) return (mpiguard_made){0, code};
	if (count) code = OURS(MPI_Group_incl(all, count, ranks, &group));
	MPI_Group_free(&all);
	if (code != MPI_SUCCESS) return (mpiguard_made){0, code};
	code = OURS(MPI_Comm_create((MPI_Comm)comm, group, &part));
	if (count) MPI_Group_free(&group);
	return mpiguard_made_comm(code, &part);
}

// Open MPI makes the communicator by ordinary messages on the world, with the given tag, and a receive with MPI_ANY_TAG
// would take them. No receive of a program takes a negative tag, which only the function behind MPI_Comm_create_group allows.
static int create_unseen(MPI_Group group, int purpose, MPI_Comm *comm) {
	enum { UNUSED_BY_OPEN_MPI = -4, HIGHEST_PORTABLE_TAG = 32767 };
	int (*inner)(MPI_Comm, MPI_Group, int, MPI_Comm *) = dlsym(RTLD_DEFAULT, "ompi_comm_create_group");
	if (MPIGUARD_ABI == MPIGUARD_ABI_OPEN_MPI && inner) return OURS(inner(MPI_COMM_WORLD, group, UNUSED_BY_OPEN_MPI - purpose, comm)) ? MPI_ERR_INTERN : MPI_SUCCESS;
	return OURS(MPI_Comm_create_group(MPI_COMM_WORLD, group, HIGHEST_PORTABLE_TAG - purpose, comm));
}

mpiguard_made mpiguard_create_group(int runs, int *ranges, int purpose) {
	MPI_Group world, group;
	MPI_Comm comm;
	int code = OURS(MPI_Comm_group(MPI_COMM_WORLD, &world));
	if (code != MPI_SUCCESS) return (mpiguard_made){0, code};
	code = OURS(MPI_Group_range_incl(world, runs, (int(*)[3])ranges, &group));
	MPI_Group_free(&world);
	if (code != MPI_SUCCESS) return (mpiguard_made){0, code};
	code = create_unseen(group, purpose, &comm);
	MPI_Group_free(&group);
	return mpiguard_made_comm(code, &comm);
}

int mpiguard_app_num(void) {
	int *number, found = 0;
	MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &found);
	return found && *number > 0 ? *number : 0;
}
