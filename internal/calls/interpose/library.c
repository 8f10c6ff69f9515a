//go:build !nointerpose

// The overrides that cure a fault of one MPI library. They are weak, so that a program can still link it statically.
#define _GNU_SOURCE
#include "../native/object.h"
#include "../native/crash.h"
#include "../native/lifecycle.h"
#include "../native/ulfm.h"
#include "call.h"
#include "next.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if MPIGUARD_ULFM
__attribute__((weak)) int opal_progress(void) {
	static int (*_Atomic next)(void);
	if (!next) {
		next = dlsym(RTLD_NEXT, "opal_progress");
		__atomic_store_n(&mpiguard_polls_overridden, dlsym(RTLD_NEXT, "ompi_sync_wait_mt") != NULL, __ATOMIC_RELAXED);
	}
	return mpiguard_poll_in_turn(next);
}

__attribute__((weak)) int ompi_sync_wait_mt(void *sync) { return mpiguard_wait_without_turn(NEXT(ompi_sync_wait_mt), sync); }

// A poll that takes in a revocation or a death looks the communicators up without holding them.
__attribute__((weak)) int ompi_comm_free(MPI_Comm *comm) {
	int held = mpiguard_hold_polls(), code = NEXT(ompi_comm_free)(comm);
	mpiguard_release_polls(held);
	return code;
}

// MPI_Finalize shrinks the world, and needs the same cures as a shrink of ours.
__attribute__((weak)) int ompi_comm_shrink_internal(MPI_Comm comm, MPI_Comm *survivors) {
	mpiguard_agreement agreement;
	mpiguard_begin_agreement(&agreement, comm);
	int code = NEXT(ompi_comm_shrink_internal)(comm, survivors);
	mpiguard_end_agreement(&agreement);
	return code;
}

__attribute__((weak)) void opal_threads_base_wait_sync_global_wakeup_mt(int status) {
	mpiguard_wake_waiters(NEXT(opal_threads_base_wait_sync_global_wakeup_mt), status);
}

// The launcher gives the news of earlier ends to the first that subscribes, which would be the library.
// We cannot start PMIx ourselves before MPI_Init, since the library would then not learn its own name.
__attribute__((weak)) int PMIx_Init(void *self, void *options, size_t count) {
	int code = NEXT(PMIx_Init)(self, options, count);
	if (code == 0 && mpiguard_after_pmix_init) mpiguard_after_pmix_init();
	return code;
}
#endif

#if MPIGUARD_ABI == MPIGUARD_ABI_OPEN_MPI && OMPI_MAJOR_VERSION == 5
// This shows that libnbc, and no other component, has made a collective's request. native/quirks.c says why that matters.
__attribute__((weak)) int NBC_Schedule_request(void *schedule, MPI_Comm comm, void *module, bool persistent, MPI_Request *request, void *work_space) {
	static void *found;
	__typeof__(NBC_Schedule_request) *next = function_of_plugin(&found, "NBC_Schedule_request", __builtin_return_address(0));
	mpiguard_thread.scheduled = 1;
	return next(schedule, comm, module, persistent, request, work_space);
}

// The first abort that reaches the launcher gives the job's status. A failed rank's connections may close before its own has.
__attribute__((weak)) void ompi_rte_abort(int status, char *format, ...) {
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	if (format) vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	if (mpiguard_has(MPIGUARD_ABORTS_FOR_LOST_PEER)) mpiguard_let_launcher_act();
	NEXT(ompi_rte_abort)(status, format ? "%s" : NULL, message);
}
#endif

#if MPIGUARD_ABI == MPIGUARD_ABI_OPEN_MPI
// Open MPI 4 names a window's file after the number of its communicator, which the parts of a split one have in common.
// Open MPI 5 adds the process ID, and so do we. The other ranks are told the name, so they need not do the same.
__attribute__((weak)) int opal_shmem_segment_create(void *segment, const char *path, size_t size) {
	__auto_type next = NEXT(opal_shmem_segment_create);
	if (!mpiguard_has(MPIGUARD_SHARES_WINDOW_FILES) || !strstr(path, "/osc_rdma.")) return next(segment, path, size);
	char own[strlen(path) + sizeof ".2147483647"];
	snprintf(own, sizeof own, "%s.%d", path, getpid());
	return next(segment, own, size);
}

// Our background polls can meet a cancel even in foreign code that has one thread. wrappers.c explains the version of the second.
__attribute__((weak)) int MPI_Cancel(MPI_Request *request) {
	static void *next;
	return mpiguard_cancel_between_matches(function_of(&next, "MPI_Cancel", PMPI_Cancel), request);
}

int mpiguard_PMPI_Cancel(MPI_Request *request) {
	static void *next;
	return mpiguard_cancel_between_matches(function_of(&next, "PMPI_Cancel", PMPI_Cancel), request);
}
__asm__(".symver mpiguard_PMPI_Cancel, PMPI_Cancel@");
#else
// MPI_Finalize closes each connection through this, and waits for the peer's
// answer. UCX also closes them, without waiting, when its worker is destroyed.
__attribute__((weak)) void *ucp_disconnect_nb(void *endpoint) {
	if (mpiguard_skips_disconnects) return NULL;
	void *(*next)(void *) = dlsym(RTLD_NEXT, "ucp_disconnect_nb");
	if (!next) next = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_disconnect_nb"); // A plugin has loaded it.
	return next(endpoint);
}

// For some errors MPICH ends the job whatever the handler. Its last act before that
// is to flush both streams, which is our only chance to add the Go line.
__attribute__((weak)) int fflush(FILE *stream) {
	static __thread FILE *previous;
	int result = NEXT(fflush)(stream), both = previous == stderr && stream == stdout;
	previous = stream;
	if (both && (mpiguard_thread.ours || mpiguard_inside) && mpiguard_has(MPIGUARD_ABORTS_BY_ITSELF) && mpiguard_is_library_code(__builtin_return_address(0)))
		mpiguard_report_library_abort();
	return result;
}

// MPICH stops locking as MPI_Finalize begins, so our threads must have ended by then.
static int finalize(void **next, const char *name) {
	mpiguard_announce_finalize();
	int code = ((int (*)(void))function_of(next, name, PMPI_Finalize))();
	mpiguard_run_library_exit_handlers();
	return code;
}

__attribute__((weak)) int MPI_Finalize(void) {
	static void *next;
	return finalize(&next, "MPI_Finalize");
}

// Fortran 2008's binding calls this one. wrappers.c explains its version.
int mpiguard_PMPI_Finalize(void) {
	static void *next;
	return finalize(&next, "PMPI_Finalize");
}
__asm__(".symver mpiguard_PMPI_Finalize, PMPI_Finalize@");
#endif
