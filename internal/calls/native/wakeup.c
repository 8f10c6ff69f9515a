// Keeps a blocking call of Open MPI from missing a death or a revocation.
//
// The call checks its communicator, and then joins the list of waiting threads. The news wakes those on the list, once.
// If another thread brings it between those two steps, the call waits for good.
//
// So we count the wakeups. A thread that waits may have missed any since its last wait, and while one does,
// the polls repeat the wakeup. That harms no other call, which checks its own communicator and waits again.
#include "ulfm.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

// Most waits end by themselves within this time, and need no second wakeup.
enum { REPEAT_MILLISECONDS = 20 };

static struct {
	pthread_mutex_t lock;
	void (*library_wakeup)(int);
	int status;
	unsigned count;
	// The waiting threads either have checked their communicators since the last wakeup, or are in doubt.
	int informed;
	atomic_int in_doubt;
	int64_t due;
} wakeups = {PTHREAD_MUTEX_INITIALIZER};

// This is wakeups.count at the end of the thread's last wait, and so before its latest check.
static __thread unsigned seen __attribute__((tls_model("initial-exec")));

static int64_t milliseconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void add_in_doubt(int threads) {
	if (!wakeups.in_doubt) wakeups.due = milliseconds() + REPEAT_MILLISECONDS;
	wakeups.in_doubt += threads;
}

void mpiguard_wake_waiters(void (*library_wakeup)(int), int status) {
	pthread_mutex_lock(&wakeups.lock);
	wakeups.library_wakeup = library_wakeup;
	wakeups.status = status;
	wakeups.count++;
	add_in_doubt(wakeups.informed);
	wakeups.informed = 0;
	pthread_mutex_unlock(&wakeups.lock);
	library_wakeup(status);
}

int mpiguard_wait_until_woken(int (*library_wait)(void *), void *sync) {
	unsigned known = seen; // A wait inside this one's polls would change seen.
	pthread_mutex_lock(&wakeups.lock);
	if (known == wakeups.count) wakeups.informed++;
	else add_in_doubt(1);
	pthread_mutex_unlock(&wakeups.lock);

	int code = library_wait(sync);

	pthread_mutex_lock(&wakeups.lock);
	if (known == wakeups.count) wakeups.informed--;
	else wakeups.in_doubt--;
	seen = wakeups.count;
	pthread_mutex_unlock(&wakeups.lock);
	return code;
}

void mpiguard_repeat_wakeup(void) {
	if (!wakeups.in_doubt) return;
	int64_t now = milliseconds();
	pthread_mutex_lock(&wakeups.lock);
	int status = wakeups.status;
	void (*library_wakeup)(int) = wakeups.in_doubt && now >= wakeups.due ? wakeups.library_wakeup : NULL;
	if (library_wakeup) wakeups.due = now + REPEAT_MILLISECONDS;
	pthread_mutex_unlock(&wakeups.lock);
	if (library_wakeup) library_wakeup(status);
}
