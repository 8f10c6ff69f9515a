// The requests that foreign code has posted, by their handles. If one is missing here, reports lack its description, and nothing else goes wrong.
#include "interpose.h"

typedef struct {
	mpiguard_handle handle; // zero in a free place
	uint64_t post;
	int persistent, active;
	mpiguard_step step;
} request;

// The table has open addressing, and is at most half full.
static request *table;
static size_t room, used;
static uint64_t posts;
static char locked;

static size_t home_of(mpiguard_handle handle) { return handle * UINT64_C(0x9e3779b97f4a7c15) >> 32 & (room - 1); }

static request *place_of(mpiguard_handle handle) {
	size_t at = home_of(handle);
	while (table[at].handle && table[at].handle != handle) at = (at + 1) & (room - 1);
	return &table[at];
}

static request *find(mpiguard_handle handle) {
	request *r = used ? place_of(handle) : NULL;
	return r && r->handle ? r : NULL;
}

static int grow(void) {
	size_t old_room = room;
	request *old = table, *larger = calloc(room ? 2 * room : 64, sizeof *table);
	if (!larger) return 0;
	table = larger;
	room = room ? 2 * room : 64;
	for (size_t i = 0; i < old_room; i++)
		if (old[i].handle) *place_of(old[i].handle) = old[i];
	free(old);
	return 1;
}

// Moves up each later entry that a search would no longer reach.
static void remove_request(request *r) {
	size_t gap = r - table;
	for (size_t at = (gap + 1) & (room - 1); table[at].handle; at = (at + 1) & (room - 1)) {
		if (((at - home_of(table[at].handle)) & (room - 1)) < ((at - gap) & (room - 1))) continue;
		table[gap] = table[at];
		gap = at;
	}
	table[gap].handle = 0;
	used--;
}

void mpiguard_add_request(MPI_Request handle, const mpiguard_step *step, int persistent) {
	mpiguard_lock(&locked);
	if (2 * used < room || grow()) {
		request *r = place_of((mpiguard_handle)handle);
		used += !r->handle;
		MPIGUARD_STORE(posts, posts + 1);
		*r = (request){(mpiguard_handle)handle, posts, persistent, !persistent, *step};
	}
	mpiguard_unlock(&locked);
}

void mpiguard_start_requests(int count, const MPI_Request *handles) {
	mpiguard_lock(&locked);
	for (int i = 0; i < count; i++) {
		request *r = find((mpiguard_handle)handles[i]);
		if (r) r->active = 1;
	}
	mpiguard_unlock(&locked);
}

// Copies the handles, which the call will overwrite. It returns the number of posts so far, for mpiguard_end_requests.
uint64_t mpiguard_await_requests(mpiguard_caller *self, int count, const MPI_Request *handles) {
	if (count > self->room) {
		mpiguard_lock(&locked);
		mpiguard_awaited *larger = realloc(self->awaited, 2 * (size_t)count * sizeof *larger);
		if (larger) self->awaited = larger, self->room = 2 * count;
		mpiguard_unlock(&locked);
	}
	self->count = count > 0 && count <= self->room ? count : 0;
	for (int i = 0; i < self->count; i++) self->awaited[i] = (mpiguard_awaited){(mpiguard_handle)handles[i], handles[i] == MPI_REQUEST_NULL};
	return MPIGUARD_LOAD(posts);
}

// Ends the awaited requests that have those indices, or else the first ones, and tells whether any was under way. Another
// thread may have been given one of their handles since, so a request from after the given number of posts is left alone.
int mpiguard_end_requests(mpiguard_caller *self, int count, const int *indices, uint64_t before, int drop) {
	int any = 0;
	mpiguard_lock(&locked);
	for (int i = 0; i < count; i++) {
		int index = indices ? indices[i] : i;
		if (index < 0 || index >= self->count || self->awaited[index].done) continue;
		self->awaited[index].done = 1;
		request *r = find(self->awaited[index].handle);
		any |= !r || r->active;
		if (!r || r->post > before) continue;
		if (r->persistent && !drop) r->active = 0;
		else remove_request(r);
	}
	mpiguard_unlock(&locked);
	return any;
}

int mpiguard_find_request(mpiguard_handle handle, mpiguard_step *step) {
	mpiguard_lock(&locked);
	request *r = find(handle);
	if (r) *step = r->step;
	mpiguard_unlock(&locked);
	return r != NULL;
}

// Counts the requests that the thread waits for, or with none all that are in flight, and lists as many as fit.
int mpiguard_list_requests(mpiguard_caller *waiter, mpiguard_step *steps, int fit, int *unknown) {
	int n = 0;
	mpiguard_lock(&locked);
	for (size_t i = 0, count = waiter ? (size_t)MPIGUARD_LOAD(waiter->count) : room; i < count; i++) {
		request *r = !waiter ? &table[i] : waiter->awaited[i].done ? NULL : find(waiter->awaited[i].handle);
		if (waiter && !r && !waiter->awaited[i].done) ++*unknown;
		if (r && r->handle && r->active && n++ < fit) steps[n - 1] = r->step;
	}
	mpiguard_unlock(&locked);
	return n;
}
