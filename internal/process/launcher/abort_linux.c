// How a rank ends its job.
#define _GNU_SOURCE
#include "plan.h"

#include <sys/mman.h>
#include <unistd.h>

static mpiguard_plan unshared;
mpiguard_plan *mpiguard_the_plan = &unshared;
int mpiguard_life = -1;
int (*mpiguard_library_abort)(int status);

void mpiguard_make_plan(mpiguard_deadlines deadlines) {
	mpiguard_plan *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared != MAP_FAILED) mpiguard_the_plan = shared;
	mpiguard_the_plan->deadlines = unshared.deadlines = deadlines;
}

static void announce(int status) {
	mpiguard_the_plan->status = status;
	if (!mpiguard_the_plan->end) mpiguard_the_plan->end = MPIGUARD_ABORTED;
}

// The sentinel then tells the launcher, if that could overlook the exit.
static void exit_with(int status) {
	announce(status);
	_exit(status);
}

void mpiguard_abort(int status) {
	announce(status);
	int (*library_abort)(int) = __atomic_load_n(&mpiguard_library_abort, __ATOMIC_ACQUIRE);
	if (mpiguard_exit_ends_job() || mpiguard_the_plan->guest || !library_abort || !library_abort(status)) _exit(status);
	// MPI_Abort can return, and an exit before the launcher has acted would change the job's status.
	mpiguard_sleep(mpiguard_the_plan->deadlines.abort);
	_exit(status);
}

// The sentinel is woken now, since the abort that follows may kill it.
static void crashed(int end) {
	mpiguard_the_plan->end = end;
	if (write(mpiguard_life, "", 1) < 0) return;
}

mpiguard_endings mpiguard_the_endings = {mpiguard_abort, exit_with, mpiguard_die, crashed, &unshared.deadlines};
