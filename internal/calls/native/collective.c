#define _GNU_SOURCE
#include "collective.h"

#include <dlfcn.h>
#include <string.h>

typedef struct {
	MPI_Comm comm;
	char *send, *recv;
	int count, root, *send_counts, *send_offsets, *recv_counts, *recv_offsets;
	MPI_Datatype type;
	MPI_Op op;
} arguments;

#define SEND a->send, a->count, a->type
#define RECV a->recv, a->count, a->type
#define SEND_V a->send, a->send_counts, a->send_offsets, a->type
#define RECV_V a->recv, a->recv_counts, a->recv_offsets, a->type
#define REDUCTION a->send, a->recv, a->count, a->type, a->op

// Each collective, its nonblocking form, and their arguments.
#define COLLECTIVES(ROW) \
	ROW(Barrier, Ibarrier, a->comm) \
	ROW(Bcast, Ibcast, RECV, a->root, a->comm) \
	ROW(Reduce, Ireduce, REDUCTION, a->root, a->comm) \
	ROW(Allreduce, Iallreduce, REDUCTION, a->comm) \
	ROW(Scan, Iscan, REDUCTION, a->comm) \
	ROW(Exscan, Iexscan, REDUCTION, a->comm) \
	ROW(Reduce_scatter_block, Ireduce_scatter_block, REDUCTION, a->comm) \
	ROW(Reduce_scatter, Ireduce_scatter, a->send, a->recv, a->send_counts, a->type, a->op, a->comm) \
	ROW(Gather, Igather, SEND, RECV, a->root, a->comm) \
	ROW(Scatter, Iscatter, SEND, RECV, a->root, a->comm) \
	ROW(Allgather, Iallgather, SEND, RECV, a->comm) \
	ROW(Alltoall, Ialltoall, SEND, RECV, a->comm) \
	ROW(Gatherv, Igatherv, SEND, RECV_V, a->root, a->comm) \
	ROW(Scatterv, Iscatterv, SEND_V, RECV, a->root, a->comm) \
	ROW(Allgatherv, Iallgatherv, SEND, RECV_V, a->comm) \
	ROW(Alltoallv, Ialltoallv, SEND_V, RECV_V, a->comm)

// The persistent forms are looked up, since the library that is loaded may be older than the header.
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define INIT(name, ...) ((__typeof__(MPI_##name##_init) *)dlsym(RTLD_DEFAULT, "MPI_" #name "_init"))(__VA_ARGS__, MPI_INFO_NULL, request)
int mpiguard_has_persistent_collectives(void) { return dlsym(RTLD_DEFAULT, "PMPI_Barrier_init") != NULL; }
#else
#define INIT(name, ...) MPI_ERR_UNSUPPORTED_OPERATION
int mpiguard_has_persistent_collectives(void) { return 0; }
#endif

#define DEFINE(name, nonblocking, ...) \
	static int call_##name(const arguments *a, int form, MPI_Request *request) { \
		if (form == MPIGUARD_BLOCKING) return OURS(MPI_##name(__VA_ARGS__)); \
		return OURS(form == MPIGUARD_NONBLOCKING ? MPI_##nonblocking(__VA_ARGS__, request) : INIT(name, __VA_ARGS__)); \
	}
#define LIST(name, ...) {#name, call_##name},

COLLECTIVES(DEFINE)

static const struct {
	const char *name;
	int (*call)(const arguments *, int form, MPI_Request *);
} rows[] = {COLLECTIVES(LIST){NULL}};

const char *mpiguard_collective_name(int row) { return rows[row].name; }

// Libraries reject null buffers and equal ones, even when they are empty.
static char no_send[16], no_recv[16];

static void place_buffers(arguments *a, int placement) {
	if (!a->send) a->send = no_send;
	if (!a->recv || (a->recv == a->send && !placement)) a->recv = no_recv;
	if (placement) *(placement == MPIGUARD_RECV_IN_PLACE ? &a->recv : &a->send) = MPI_IN_PLACE;
}

static int reduce_from_copy(arguments a, int row, int size) {
	if (!(a.send = malloc((size_t)a.count * size))) return MPI_ERR_NO_MEM;
	memcpy(a.send, a.recv, (size_t)a.count * size);
	int code = rows[row].call(&a, MPIGUARD_BLOCKING, NULL);
	free(a.send);
	return code;
}

// A predefined operation takes no derived type, so a long reduction goes in pieces.
static int reduce_in_pieces(arguments *a, int row, int64_t count) {
	const int piece = 1 << 30;
	int size, code, copies = mpiguard_has(MPIGUARD_CRASHES_IN_PLACE) && a->send == MPI_IN_PLACE && a->root != 0;
	if (copies || count > piece) MPI_Type_size(a->type, &size);
	for (;;) {
		a->count = count < piece ? count : piece;
		code = copies ? reduce_from_copy(*a, row, size) : rows[row].call(a, MPIGUARD_BLOCKING, NULL);
		if (code != MPI_SUCCESS || (count -= a->count) == 0) return code;
		if (a->send != MPI_IN_PLACE) a->send += (int64_t)piece * size;
		if (a->recv != no_recv) a->recv += (int64_t)piece * size;
	}
}

static mpiguard_span span_of_records(int count, int width) {
	mpiguard_span span = {count, 1};
	MPI_Type_contiguous(width, MPI_UINT8_T, &span.type);
	MPI_Type_commit(&span.type);
	return span;
}

// Without data the schedule can be empty, and libnbc then gives a request of another kind.
static int persistence(const mpiguard_collective_call *c) {
	return mpiguard_has(MPIGUARD_KEEPS_SCHEDULES) && mpiguard_thread.scheduled && c->count > 0 ? MPIGUARD_SCHEDULED : 1;
}

void mpiguard_collective(mpiguard_collective_call *c, char *send, char *recv, int *lists, mpiguard_request *made) {
	arguments a = {(MPI_Comm)c->comm, send, recv, 0, c->root, .type = mpiguard_type(c->type), .op = mpiguard_reduction(c->op, c->type)};
	if (lists) {
		a.send_counts = lists;
		a.send_offsets = lists + c->ranks;
		a.recv_counts = lists + 2 * c->ranks;
		a.recv_offsets = lists + 3 * c->ranks;
	}
	place_buffers(&a, c->placement);
	MPI_Request request = MPI_REQUEST_NULL;
	int code;
	if (c->op && c->form == MPIGUARD_BLOCKING && !lists) {
		code = reduce_in_pieces(&a, c->row, c->count);
	} else {
		mpiguard_span span = c->width ? span_of_records(c->count, c->width) : mpiguard_span_of(c->count, c->type);
		a.count = span.count;
		a.type = span.type;
		mpiguard_thread.scheduled = 0;
		code = rows[c->row].call(&a, c->form, &request);
		mpiguard_span_free(span);
	}
	if (c->form == MPIGUARD_BLOCKING) code = mpiguard_unless_lost(code, a.comm);
	mpiguard_posted(made, code, request, 0, c->form == MPIGUARD_INIT ? persistence(c) : 0);
}
