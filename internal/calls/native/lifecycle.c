#define _GNU_SOURCE
#include "lifecycle.h"
#include "loader.h"

#include <unistd.h>

void (*mpiguard_after_pmix_init)(void);

int mpiguard_init(void (*after_pmix_init)(void)) {
	int provided;
	mpiguard_after_pmix_init = after_pmix_init;
	return MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
}

int mpiguard_finalize(void) {
	int code = OURS(MPI_Finalize());
	mpiguard_run_library_exit_handlers();
	return code;
}

int mpiguard_crashed;

// This is the launcher's mpiguard_library_abort. MPICH holds its lock while a handler runs, and MPI_Abort then asserts.
int mpiguard_abort_world(int status) {
	int finalized, locked = mpiguard_thread.in_handler || __atomic_load_n(&mpiguard_crashed, __ATOMIC_RELAXED);
	MPI_Finalized(&finalized);
	if (finalized || (locked && mpiguard_has(MPIGUARD_ABORTS_UNDER_LOCK))) return 0;
	mpiguard_quirks &= ~(MPIGUARD_ABORTS_BY_ITSELF | MPIGUARD_ABORTS_FOR_LOST_PEER); // The overrides must not take this abort for the library's.
	OURS(MPI_Abort(MPI_COMM_WORLD, status));
	return 1;
}

int mpiguard_await(int *flag, int milliseconds) {
	while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE) && milliseconds-- > 0) usleep(1000);
	return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}

int mpiguard_thread_level(void) {
	int level;
	MPI_Query_thread(&level);
	return level == MPI_THREAD_MULTIPLE ? 3 : level == MPI_THREAD_SERIALIZED ? 2 : level == MPI_THREAD_FUNNELED;
}

static int choose_messages(const char *algorithm) {
	int index, count, by_messages = 0; // MPICH calls it "mpir".
	MPI_T_cvar_handle handle;
	if (MPI_T_cvar_get_index(algorithm, &index) != MPI_SUCCESS || MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS) return 0;
	int code = MPI_T_cvar_write(handle, &by_messages);
	MPI_T_cvar_handle_free(&handle);
	return code == MPI_SUCCESS;
}

int mpiguard_choose_as_if_threaded(void) {
	int provided;
	if (MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided) != MPI_SUCCESS) return 0;
	int done = choose_messages("MPIR_CVAR_BARRIER_POSIX_INTRA_ALGORITHM") && choose_messages("MPIR_CVAR_BCAST_POSIX_INTRA_ALGORITHM") &&
		choose_messages("MPIR_CVAR_REDUCE_POSIX_INTRA_ALGORITHM") && choose_messages("MPIR_CVAR_ALLREDUCE_POSIX_INTRA_ALGORITHM");
	MPI_T_finalize();
	return done;
}

int mpiguard_tag_limit(void) {
	int *limit, found;
	MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &limit, &found);
	return found ? *limit : 32767;
}

const char *mpiguard_library_path(void) { return mpiguard_file_of(dlsym(RTLD_DEFAULT, "PMPI_Initialized")); }

int mpiguard_has_standard_abi(void) {
	int (*ask)(int *, int *) = dlsym(RTLD_DEFAULT, "MPI_Abi_get_version");
	int major = -1, minor;
	// MPICH's own interface has the call too, but keeps the conversions that the standard one drops.
	return ask && !dlsym(RTLD_DEFAULT, "PMPI_File_c2f") && ask(&major, &minor) == 0 && major >= 1;
}
