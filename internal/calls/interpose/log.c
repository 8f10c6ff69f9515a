// The last foreign calls, for the flight recorder to fetch, since only Go can name their lines. A call that is
// replaced before Go has taken it goes into a sum, so the totals are exact however fast foreign code is.
#include "interpose.h"

#include <string.h>
#include <unistd.h>

int mpiguard_log_pipe = -1, mpiguard_log_asleep, mpiguard_sums_used;
uint64_t mpiguard_log_count;
static mpiguard_logged ring[MPIGUARD_LOG];

// An entry's state is its number until Go takes it. It is then 0, or WATCHED if Go waits for the call's end.
static const uint64_t WATCHED = UINT64_MAX;

// The lock covers the sums, and the ends of calls whose entries are gone.
static char locked;
enum { SUMS = 64, ENDS = 64 };
static mpiguard_sum sums[SUMS];
static struct {
	uint64_t number;
	int64_t end;
} ends[ENDS];
static unsigned next_end;

static void wake_reader(void) {
	if (!__atomic_load_n(&mpiguard_log_asleep, __ATOMIC_SEQ_CST) || !__atomic_exchange_n(&mpiguard_log_asleep, 0, __ATOMIC_SEQ_CST)) return;
	if (write(MPIGUARD_LOAD(mpiguard_log_pipe), "", 1) < 0) return;
}

static int same_site(const mpiguard_logged *a, const mpiguard_logged *b) {
	return a->step.caller == b->step.caller && a->step.row == b->step.row && !memcmp(a->frames, b->frames, sizeof a->frames);
}

// A loop of calls mostly needs the sum after the last one, so the search begins there. The last sum takes what has no room.
static void add_to_sums(const mpiguard_logged *entry) {
	static int last;
	mpiguard_lock(&locked);
	int used = mpiguard_sums_used, tries = 0;
	for (; tries < used; tries++) {
		last = last + 1 < used ? last + 1 : 0;
		if (same_site(&sums[last].first, entry)) break;
	}
	if (tries == used && used < SUMS) {
		sums[last = used] = (mpiguard_sum){*entry};
		MPIGUARD_STORE(mpiguard_sums_used, used + 1);
	} else if (tries == used) {
		sums[last = SUMS - 1].mixed = 1;
	}
	mpiguard_sum *sum = &sums[last];
	int64_t end = entry->end ? entry->end : entry->start;
	sum->count++;
	sum->bytes += entry->step.bytes;
	sum->time += end - entry->start;
	if (end > sum->end) sum->end = end;
	mpiguard_unlock(&locked);
}

static void keep_end(uint64_t number, int64_t end) {
	mpiguard_lock(&locked);
	ends[next_end % ENDS].number = number;
	ends[next_end++ % ENDS].end = end;
	mpiguard_unlock(&locked);
}

uint64_t mpiguard_log_begin(mpiguard_caller *self) {
	uint64_t number = __atomic_add_fetch(&mpiguard_log_count, 1, __ATOMIC_SEQ_CST);
	mpiguard_logged *entry = &ring[number % MPIGUARD_LOG];
	uint64_t state = __atomic_exchange_n(&entry->state, 0, __ATOMIC_ACQ_REL);
	if (state == WATCHED && MPIGUARD_LOAD(entry->end)) keep_end(entry->number, entry->end);
	else if (state != WATCHED && state) add_to_sums(entry);
	MPIGUARD_STORE(entry->number, 0);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	entry->thread = (uintptr_t)self;
	entry->step = self->step;
	entry->request.object = NULL;
	for (int i = 0; i < self->count && !mpiguard_find_request(self->awaited[i].handle, &entry->request);) i++;
	mpiguard_go_frames(self->stack, entry->frames, MPIGUARD_LOG_FRAMES);
	entry->start = mpiguard_now();
	entry->end = 0;
	MPIGUARD_STORE(entry->number, number);
	MPIGUARD_STORE(entry->state, number);
	wake_reader();
	return number;
}

void mpiguard_log_end(uint64_t number) {
	mpiguard_logged *entry = &ring[number % MPIGUARD_LOG];
	if (MPIGUARD_LOAD(entry->number) == number) __atomic_store_n(&entry->end, mpiguard_now(), __ATOMIC_SEQ_CST);
	else keep_end(number, mpiguard_now());
	wake_reader();
}

// Tells whether the ring has that call, whole. If so, it is the caller's to count.
int mpiguard_log_take(uint64_t number, mpiguard_logged *copy) {
	mpiguard_logged *entry = &ring[number % MPIGUARD_LOG];
	if (MPIGUARD_LOAD(entry->state) != number) return 0;
	*copy = *entry;
	return __atomic_compare_exchange_n(&entry->state, &number, copy->end ? 0 : WATCHED, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

// Gives 0 for a call that has not returned.
int64_t mpiguard_log_end_of(uint64_t number) {
	mpiguard_logged *entry = &ring[number % MPIGUARD_LOG];
	int64_t end = MPIGUARD_LOAD(entry->end);
	if (MPIGUARD_LOAD(entry->number) == number) return end;
	end = 0;
	mpiguard_lock(&locked);
	for (int i = 0; i < ENDS; i++)
		if (ends[i].number == number) end = ends[i].end;
	mpiguard_unlock(&locked);
	return end;
}

// Removes a sum, and tells whether there was one.
int mpiguard_take_sum(mpiguard_sum *copy) {
	mpiguard_lock(&locked);
	int used = mpiguard_sums_used;
	if (used) {
		*copy = sums[0]; // The oldest goes first, so that a busy site cannot keep the others back.
		memmove(sums, sums + 1, (used - 1) * sizeof *sums);
		MPIGUARD_STORE(mpiguard_sums_used, used - 1);
	}
	mpiguard_unlock(&locked);
	return used > 0;
}
