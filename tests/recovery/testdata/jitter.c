// Preloaded into a job, this pauses its threads at random around the functions of Open MPI that meet a death or a revocation.
// A race that a busy host would lose once in thousands of jobs is then lost within a few. "make faults" uses it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

static void pause_once_in(int calls) {
	static __thread unsigned seed;
	if (!seed) seed = gettid();
	if (rand_r(&seed) % calls == 0) usleep(rand_r(&seed) % 1500);
}

// Each of these functions has at most six arguments, all in integer registers.
#define JITTER(name, calls) \
	long name(long a, long b, long c, long d, long e, long f) { \
		static long (*next)(long, long, long, long, long, long); \
		if (!next) next = dlsym(RTLD_NEXT, #name); \
		pause_once_in(calls); \
		long result = next(a, b, c, d, e, f); \
		pause_once_in(calls); \
		return result; \
	}

JITTER(ompi_request_is_failed_fn, 6)
JITTER(ompi_sync_wait_mt, 4)
JITTER(opal_threads_base_wait_sync_global_wakeup_mt, 2)
JITTER(ompi_comm_revoke_local, 2)
JITTER(ompi_comm_free, 2)
JITTER(ompi_comm_set_rank_failed, 2)
JITTER(mca_coll_base_comm_select, 2)
JITTER(mca_coll_base_comm_unselect, 2)
JITTER(mca_pml_ob1_revoke_comm, 2)
JITTER(mca_pml_ob1_recv_req_start, 6)
JITTER(mca_pml_ob1_send_request_start_rndv, 6)
JITTER(mca_pml_ob1_send_request_start_rdma, 6)
JITTER(mca_pml_ob1_recv_request_progress_rndv, 4)
JITTER(mca_pml_ob1_recv_request_progress_rget, 4)
JITTER(mca_pml_ob1_send_request_schedule_once, 40)
