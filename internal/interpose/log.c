// The last foreign calls, for the flight recorder to fetch. Only Go can name their lines, and survive a failure of the recorder's file.
#include "interpose.h"

#include <time.h>
#include <unistd.h>

int mpiguard_log_pipe = -1, mpiguard_log_asleep;
uint64_t mpiguard_log_count;
static mpiguard_logged ring[MPIGUARD_LOG];

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

static void wake_reader(void) {
	if (!__atomic_load_n(&mpiguard_log_asleep, __ATOMIC_SEQ_CST) || !__atomic_exchange_n(&mpiguard_log_asleep, 0, __ATOMIC_SEQ_CST)) return;
	if (write(MPIGUARD_LOAD(mpiguard_log_pipe), "", 1) < 0) return;
}

uint64_t mpiguard_log_begin(mpiguard_caller *self) {
	uint64_t number = __atomic_add_fetch(&mpiguard_log_count, 1, __ATOMIC_SEQ_CST);
	mpiguard_logged *entry = &ring[number % MPIGUARD_LOG];
	MPIGUARD_STORE(entry->number, 0);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	entry->step = self->step;
	entry->request.object = NULL;
	for (int i = 0; i < self->count && !mpiguard_find_request(self->awaited[i].handle, &entry->request);) i++;
	mpiguard_go_frames(self->stack, entry->frames, MPIGUARD_LOG_FRAMES);
	entry->start = now();
	entry->end = 0;
	MPIGUARD_STORE(entry->number, number);
	wake_reader();
	return number;
}

void mpiguard_log_end(uint64_t number) {
	mpiguard_logged *entry = &ring[number % MPIGUARD_LOG];
	if (MPIGUARD_LOAD(entry->number) == number) __atomic_store_n(&entry->end, now(), __ATOMIC_SEQ_CST);
	wake_reader();
}

// Tells whether the ring has that call, whole.
int mpiguard_log_read(uint64_t number, mpiguard_logged *copy) {
	mpiguard_logged *entry = &ring[number % MPIGUARD_LOG];
	if (MPIGUARD_LOAD(entry->number) != number) return 0;
	*copy = *entry;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return MPIGUARD_LOAD(entry->number) == number;
}
