// The communicators, windows and files that we know: Go's, and all that foreign code makes from those.
#include "interpose.h"

#include <pthread.h>
#include <stdio.h>

// These are package group's. An ID that is guessed may also be another object's.
#define WORLD_ID 1
#define GUESSED (UINT64_C(1) << 63)

enum { BUCKETS = 1024, FREED_KEPT = 64 };
// ulfm.Run repeats a revocation every 20 ms, so this gives the other members the time that native.AwaitMade does.
enum { REVOCATIONS_TO_SKIP = 4 };

// A search without the lock may miss an object, but never finds a wrong one.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mpiguard_object *buckets[BUCKETS];
// A freed object still shows how far this rank has come on it, until many more have been freed.
static mpiguard_object *oldest_freed, **after_freed = &oldest_freed;
static int freed, compares = 1;
static uint64_t freed_checksums[2];
int mpiguard_out_of_step;

#define EACH_OBJECT(o) \
	for (int bucket = 0; bucket < BUCKETS; bucket++) \
		for (mpiguard_object *o = buckets[bucket]; o; o = o->next)

static mpiguard_object **bucket_of(mpiguard_handle handle) { return &buckets[(handle * UINT64_C(0x9e3779b97f4a7c15) >> 40) % BUCKETS]; }

static mpiguard_object *search(int kind, mpiguard_handle handle) {
	mpiguard_object *o = MPIGUARD_LOAD(*bucket_of(handle));
	while (o && (MPIGUARD_LOAD(o->handle) != handle || o->kind != kind)) o = MPIGUARD_LOAD(o->next);
	return o;
}

// Gives memory for an object: that of one which was freed long ago and which nobody holds, or else new memory.
static mpiguard_object *reuse(void) {
	mpiguard_object **link = &oldest_freed;
	int spare = freed - FREED_KEPT;
	for (; spare > 0 && MPIGUARD_LOAD((*link)->holders); spare--) link = &(*link)->next_freed;
	if (spare <= 0) return calloc(1, sizeof(mpiguard_object));
	mpiguard_object *o = *link;
	*link = o->next_freed;
	freed--;
	free(o->world_ranks);
	return o;
}

// Enters an object into the table, or gives null without memory. The caller holds the lock.
static mpiguard_object *add(mpiguard_object given) {
	mpiguard_object *o = reuse();
	if (!o) return NULL;
	mpiguard_handle handle = given.handle;
	given.handle = 0;
	given.holders = 1;
	given.next = *bucket_of(handle);
	*o = given;
	MPIGUARD_STORE(o->handle, handle);
	MPIGUARD_STORE(*bucket_of(handle), o);
	return o;
}

// The two predefined communicators are known from their first use on, which may come before mpi.Init.
static mpiguard_object *search_or_predefine(int kind, mpiguard_handle handle) {
	mpiguard_object *o = search(kind, handle);
	int is_world = handle == (mpiguard_handle)MPI_COMM_WORLD, rank = 0, size = 1;
	if (o || kind != MPIGUARD_COMM || (!is_world && handle != (mpiguard_handle)MPI_COMM_SELF)) return o;
	if (!is_world) return add((mpiguard_object){handle, .id = GUESSED, .size = 1, .made_by = -1, .name = "self"});
	PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
	PMPI_Comm_size(MPI_COMM_WORLD, &size);
	return add((mpiguard_object){handle, .id = WORLD_ID, .rank = rank, .size = size, .compared = compares, .in_world_order = 1, .made_by = -1, .name = "world"});
}

mpiguard_object *mpiguard_find(int kind, mpiguard_handle handle) {
	mpiguard_object *o = search(kind, handle);
	if (o) return o;
	pthread_mutex_lock(&lock);
	o = search_or_predefine(kind, handle);
	pthread_mutex_unlock(&lock);
	return o;
}

static int translate(MPI_Comm comm, int rank) {
	MPI_Group group, world;
	int translated = MPI_UNDEFINED;
	PMPI_Comm_group(comm, &group);
	PMPI_Comm_group(MPI_COMM_WORLD, &world);
	PMPI_Group_translate_ranks(group, 1, &rank, world, &translated);
	PMPI_Group_free(&group);
	PMPI_Group_free(&world);
	return translated == MPI_UNDEFINED ? MPIGUARD_NOBODY : translated;
}

// Translating all members at once would take quadratic time in Open MPI.
int mpiguard_world_rank(mpiguard_object *o, int rank) {
	if (rank < 0 || rank >= o->size) return MPIGUARD_NOBODY;
	if (o->in_world_order) return rank;
	int *known = MPIGUARD_LOAD(o->world_ranks);
	if (!known) {
		int *fresh = calloc(o->size, sizeof *fresh);
		if (!fresh) return MPIGUARD_NOBODY;
		if (__atomic_compare_exchange_n(&o->world_ranks, &known, fresh, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) known = fresh;
		else free(fresh);
	}
	if (!MPIGUARD_LOAD(known[rank])) MPIGUARD_STORE(known[rank], translate((MPI_Comm)o->handle, rank) + 1);
	return MPIGUARD_LOAD(known[rank]) - 1;
}

// The members come to one ID without a message: by the parent's collective that has made the child, and by its first member.
void mpiguard_add_child(const mpiguard_step *making, int kind, mpiguard_handle handle, int same_members, const char *name, int met) {
	mpiguard_object *parent = making->object;
	mpiguard_object child = {handle, .scope = parent->scope, .kind = kind, .rank = parent->rank, .size = parent->size, .made_by = making->row, .maker = making->caller};
	child.id = mpiguard_mix(mpiguard_mix(parent->id, GUESSED), making->sequence);
	child.in_world_order = same_members && parent->in_world_order;
	if (!same_members) {
		PMPI_Comm_rank((MPI_Comm)handle, &child.rank);
		PMPI_Comm_size((MPI_Comm)handle, &child.size);
		child.id = mpiguard_mix(child.id, translate((MPI_Comm)handle, 0));
	}
	int agreed = making->sequence && !(parent->id & GUESSED);
	child.id = agreed ? child.id & ~GUESSED : child.id | GUESSED;
	child.revocations_to_skip = met ? 0 : REVOCATIONS_TO_SKIP;
	if (name) snprintf(child.name, sizeof child.name, "%s", name);
	pthread_mutex_lock(&lock);
	child.compared = parent->compared && kind == MPIGUARD_COMM;
	add(child);
	pthread_mutex_unlock(&lock);
}

static uint64_t entered(mpiguard_object *o) { return MPIGUARD_LOAD(o->collectives.ours) + (MPIGUARD_LOAD(o->collectives.version) + 1) / 2; }

// Those of members that agree add up to zero, as in audit.Account. An attempt of ulfm.Run may stop anywhere, so its copies have none.
static uint64_t checksum_of(mpiguard_object *o, int of_outlines) {
	mpiguard_collectives *c = &o->collectives;
	uint64_t made = MPIGUARD_LOAD(c->version) / 2, count = c->ours + made;
	if (!o->compared || o->in_go || o->scope || o->id == WORLD_ID || o->id & GUESSED || !count) return 0;
	uint64_t digest = mpiguard_mix(mpiguard_mix(o->id, count), of_outlines ? c->our_outline + c->theirs[made % 2].outline : 0);
	return o->rank == 0 ? -digest * (o->size - 1) : digest;
}

// Covers the numbers of the collectives, or their outlines too.
uint64_t mpiguard_checksum(int of_outlines) {
	pthread_mutex_lock(&lock);
	uint64_t sum = freed_checksums[of_outlines];
	EACH_OBJECT(o) sum += checksum_of(o, of_outlines);
	pthread_mutex_unlock(&lock);
	return sum;
}

void mpiguard_compare_none(void) {
	pthread_mutex_lock(&lock);
	compares = freed_checksums[0] = freed_checksums[1] = 0;
	EACH_OBJECT(o) o->compared = 0;
	pthread_mutex_unlock(&lock);
}

// This must come before the library frees the handle, which it may give to another thread at once. mpiguard_release follows.
void mpiguard_forget(mpiguard_object *o) {
	pthread_mutex_lock(&lock);
	mpiguard_object **link = bucket_of(o->handle);
	while (*link && *link != o) link = &(*link)->next;
	if (*link) MPIGUARD_STORE(*link, o->next);
	MPIGUARD_STORE(o->handle, 0);
	for (int i = 0; i < 2; i++) freed_checksums[i] += checksum_of(o, i);
	o->next_freed = NULL;
	*after_freed = o;
	after_freed = &o->next_freed;
	freed++;
	pthread_mutex_unlock(&lock);
}

void mpiguard_release(mpiguard_object *o) { __atomic_sub_fetch(&o->holders, 1, __ATOMIC_ACQ_REL); }

mpiguard_object *mpiguard_hold(int kind, mpiguard_handle handle, uint64_t id, int rank, int size, int in_world_order, int compared) {
	pthread_mutex_lock(&lock);
	mpiguard_object *o = search_or_predefine(kind, handle);
	if (!o) o = add((mpiguard_object){handle, .id = id, .kind = kind, .rank = rank, .size = size, .compared = compared, .in_go = 1, .in_world_order = in_world_order, .made_by = -1});
	if (o) __atomic_add_fetch(&o->holders, 1, __ATOMIC_ACQ_REL);
	pthread_mutex_unlock(&lock);
	return o;
}

// Counts the objects that have no account in Go, and lists as many as fit.
int mpiguard_positions(mpiguard_position *positions, int fit) {
	int n = 0;
#define LIST(o) \
	if (!o->in_go && MPIGUARD_LOAD(o->holders) <= 1 && o->id != WORLD_ID && !(o->id & GUESSED) && o->size > 1 && n++ < fit) positions[n - 1] = (mpiguard_position){o->id, entered(o)}
	pthread_mutex_lock(&lock);
	EACH_OBJECT(o) LIST(o);
	for (mpiguard_object *o = oldest_freed; o; o = o->next_freed) LIST(o);
	pthread_mutex_unlock(&lock);
	return n;
}

// The lock keeps foreign code from freeing one meanwhile.
void mpiguard_revoke_scope(uint64_t scope) {
#if MPIGUARD_ULFM
	pthread_mutex_lock(&lock);
	EACH_OBJECT(o) {
		if (o->scope != scope || o->kind != MPIGUARD_COMM || o->in_go) continue;
		if (o->revocations_to_skip) o->revocations_to_skip -= MPIGUARD_LOAD(o->used);
		else OURS(PMPIX_Comm_revoke((MPI_Comm)o->handle));
	}
	pthread_mutex_unlock(&lock);
#endif
}
