// Preloaded into a rank, this holds a thread up between Open MPI's check of a request and its wait, as a busy host would.
// LATE_IN says whether that is before or after our override of the wait. It acts while the rank has set LATE_NOW.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void pause_in(const char *place) {
	struct timespec left = {.tv_nsec = 300 * 1000 * 1000};
	if (!getenv("LATE_NOW") || strcmp(getenv("LATE_IN"), place) != 0) return;
	while (nanosleep(&left, &left) != 0) {}
}

bool ompi_request_is_failed_fn(void *request) {
	bool failed = ((bool (*)(void *))dlsym(RTLD_NEXT, "ompi_request_is_failed_fn"))(request);
	if (!failed) pause_in("check");
	return failed;
}

int ompi_sync_wait_mt(void *sync) {
	pause_in("wait");
	return ((int (*)(void *))dlsym(RTLD_NEXT, "ompi_sync_wait_mt"))(sync);
}
