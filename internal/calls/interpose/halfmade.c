//go:build !nointerpose

// When Open MPI learns of a death, it revokes the collectives of every communicator in its table. That holds one that is
// still being made too, which has no collectives yet, and the rank crashes. So we list those that have them, and skip
// the others. A skipped one is like one that was begun a moment after the news: its calls with the dead rank fail.
#define _GNU_SOURCE
#include "../native/ulfm.h"
#include "next.h"

#if MPIGUARD_ULFM

#include <pthread.h>
#include <search.h>
#include <stdbool.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *complete;

static int compare(const void *a, const void *b) { return (a > b) - (a < b); }

__attribute__((weak)) int mca_coll_base_comm_select(void *comm) {
	int code = NEXT(mca_coll_base_comm_select)(comm);
	pthread_mutex_lock(&lock);
	if (code == 0) tsearch(comm, &complete, compare);
	pthread_mutex_unlock(&lock);
	return code;
}

__attribute__((weak)) int mca_coll_base_comm_unselect(void *comm) {
	pthread_mutex_lock(&lock);
	tdelete(comm, &complete, compare);
	pthread_mutex_unlock(&lock);
	return NEXT(mca_coll_base_comm_unselect)(comm);
}

__attribute__((weak)) bool ompi_comm_revoke_local(void *comm, bool only_collectives) {
	pthread_mutex_lock(&lock);
	// The list is empty if the library's calls of the functions above do not reach us.
	bool is_half_made = complete && !tfind(comm, &complete, compare);
	pthread_mutex_unlock(&lock);
	if (only_collectives && is_half_made) return false;
	// The waiting threads will cancel their receives, so no poll may be in the middle of matching one. The news of a death comes in a poll anyway.
	int held = !only_collectives && mpiguard_hold_polls();
	bool revoked = NEXT(ompi_comm_revoke_local)(comm, only_collectives);
	mpiguard_release_polls(held);
	return revoked;
}

#endif
