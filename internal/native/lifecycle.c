#define _GNU_SOURCE
#include "lifecycle.h"

#include <dlfcn.h>

int mpiguard_init(void) {
	int provided;
	return MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
}

int mpiguard_finalize(void) { return OURS(MPI_Finalize()); }

int mpiguard_crashed;

void mpiguard_abort(int status) {
	int locked = mpiguard_thread.in_handler || __atomic_load_n(&mpiguard_crashed, __ATOMIC_RELAXED);
	if (!locked || !mpiguard_abort_under_lock(status)) OURS(MPI_Abort(MPI_COMM_WORLD, status));
}

int mpiguard_thread_level(void) {
	int level;
	MPI_Query_thread(&level);
	return level == MPI_THREAD_MULTIPLE ? 3 : level == MPI_THREAD_SERIALIZED ? 2 : level == MPI_THREAD_FUNNELED;
}

int mpiguard_tag_limit(void) {
	int *limit, found;
	MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &limit, &found);
	return found ? *limit : 32767;
}

const char *mpiguard_library_path(void) {
	Dl_info info;
	return dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &info) ? info.dli_fname : "";
}
