// with-mpi preloads this where the library polls UCX without ever yielding. Where ranks
// share a core, each message would otherwise wait for the end of a time slice.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
	enum { POLLS_PER_YIELD = 256 };
	static __thread unsigned idle __attribute__((tls_model("initial-exec")));
	static unsigned (*_Atomic next)(void *);
	if (!next) next = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress");
	unsigned events = next(worker);
	if (!events && ++idle % POLLS_PER_YIELD == 0) sched_yield();
	return events;
}
