// Preloaded into a rank, this pauses a thread at random after it has let go of a mutex, as a busy host would.
// The rank turns that on by setting SLOW_UNLOCK to 1. It must be set from the start, since adding a variable is not safe beside getenv.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
	static int (*next)(pthread_mutex_t *);
	static __thread unsigned seed;
	if (!next) next = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
	int code = next(mutex);
	const char *slow = getenv("SLOW_UNLOCK");
	if (slow && *slow == '1' && rand_r(&seed) % 2) usleep(100);
	return code;
}
