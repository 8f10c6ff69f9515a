// Preloaded into a rank, this holds a thread up inside Open MPI, as a busy host would. The rank names the place in PAUSE_IN.
// That must be set from the start, since adding a variable is not safe beside getenv.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static bool is_chosen(const char *place) {
	const char *chosen = getenv("PAUSE_IN");
	return chosen && strcmp(chosen, place) == 0;
}

static void pause_in(const char *place) {
	struct timespec left = {.tv_nsec = 300 * 1000 * 1000};
	if (!is_chosen(place)) return;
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

// The launcher's news of a death comes through this, on a thread of its own.
void ompi_errhandler_callback(size_t id, int status, void *source, void *info, size_t infos, void *results, size_t count, void *done, void *data) {
	pause_in("news");
	((__typeof__(ompi_errhandler_callback) *)dlsym(RTLD_NEXT, "ompi_errhandler_callback"))(id, status, source, info, infos, results, count, done, data);
}

// No Go code runs between mpiguard's own meeting in Finalize and the library's shrink, so a death in the latter is arranged here too.
int ompi_mpi_finalize(void) {
	pause_in("finalize");
	if (is_chosen("death in finalize")) {
		timer_t timer;
		timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
		timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 100 * 1000 * 1000}, NULL);
	}
	return ((int (*)(void))dlsym(RTLD_NEXT, "ompi_mpi_finalize"))();
}
