// Preloaded into a rank, this holds a thread up inside Open MPI, as a busy host would. The rank names the place in PAUSE_IN.
// That must be set from the start, since adding a variable is not safe beside getenv.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void pause_in(const char *place) {
	struct timespec left = {.tv_nsec = 300 * 1000 * 1000};
	const char *chosen = getenv("PAUSE_IN");
	if (!chosen || strcmp(chosen, place) != 0) return;
	while (nanosleep(&left, &left) != 0) {}
}

// This is before our override of the wait, and the next is after it.
bool ompi_request_is_failed_fn(void *request) {
	bool failed = ((bool (*)(void *))dlsym(RTLD_NEXT, "ompi_request_is_failed_fn"))(request);
	if (!failed) pause_in("check");
	return failed;
}

int ompi_sync_wait_mt(void *sync) {
	pause_in("wait");
	return ((int (*)(void *))dlsym(RTLD_NEXT, "ompi_sync_wait_mt"))(sync);
}

bool ompi_comm_revoke_local(void *comm, bool only_collectives) {
	pause_in("revocation");
	return ((bool (*)(void *, bool))dlsym(RTLD_NEXT, "ompi_comm_revoke_local"))(comm, only_collectives);
}
