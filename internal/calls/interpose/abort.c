// Foreign code's MPI_Abort. A goroutine gives the report and ends the job, while the caller waits.
#include "../native/lifecycle.h"
#include "call.h"

#include <execinfo.h>
#include <unistd.h>

int mpiguard_abort_pipe = -1, mpiguard_abort_wait;

void mpiguard_report_abort(int code, int in_library) {
	int pipe = __atomic_exchange_n(&mpiguard_abort_pipe, -1, __ATOMIC_ACQ_REL);
	if (pipe >= 0) {
		// From an error handler, the caller may hold the library's lock.
		if (in_library) MPIGUARD_STORE(mpiguard_crashed, 1);
		mpiguard_abort_call call = {code};
		backtrace((void **)call.c_frames, MPIGUARD_C_FRAMES);
		mpiguard_caller here = {0};
		mpiguard_find_entry(&here);
		mpiguard_note_stack(&here);
		mpiguard_go_frames(here.stack, call.go_frames, MPIGUARD_GO_FRAMES);
		if (write(pipe, &call, sizeof call) < 0) return;
	}
	// A second caller waits too, or it would cut the report short.
	mpiguard_await(&(int){0}, MPIGUARD_LOAD(mpiguard_abort_wait));
	MPIGUARD_STORE(mpiguard_abort_wait, 0);
}
