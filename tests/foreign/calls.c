// The calls of a library in C, by name. calls.go says what each does.
#include "calls.h"
#include "fint.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TAG = 7, MOST = 64 };

static int exchange(MPI_Comm comm, int from, int other, const char *name) {
	int got[2] = {0}, done = 0, index;
	MPI_Request requests[3] = {MPI_REQUEST_NULL};
	if (!strcmp(name, "Startall")) {
		MPI_Recv_init(&got[0], 1, MPI_INT, from, TAG, comm, &requests[1]);
		MPI_Recv_init(&got[1], 1, MPI_INT, other, TAG, comm, &requests[2]);
		MPI_Startall(2, requests + 1);
	} else {
		MPI_Irecv(&got[0], 1, MPI_INT, from, TAG, comm, &requests[1]);
		MPI_Irecv(&got[1], 1, MPI_INT, other, TAG, comm, &requests[2]);
	}
	MPI_Status statuses[3];
	if (!strcmp(name, "Waitany")) MPI_Waitany(3, requests, &index, statuses);
	while (!strcmp(name, "Testall") && !done) MPI_Testall(3, requests, &done, statuses), usleep(1000);
	MPI_Waitall(3, requests, statuses);
	for (int i = 1; i < 3; i++)
		if (requests[i] != MPI_REQUEST_NULL) MPI_Request_free(&requests[i]);
	return got[0] + got[1];
}

static int receive_or_cancel(MPI_Comm comm, int from, int microseconds) {
	int got = 0, cancelled;
	MPI_Request request;
	MPI_Status status;
	MPI_Irecv(&got, 1, MPI_INT, from, TAG, comm, &request);
	usleep(microseconds);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	return cancelled ? 0 : got;
}

// Gives the first element of the result. Each rank gives n ints, described as one element if packed is set.
static int collect(const char *name, MPI_Comm comm, int root, int n, int packed) {
	int rank, size, in[MOST], out[MOST] = {0}, counts[MOST], offsets[MOST], count = packed ? 1 : n;
	MPI_Comm_rank(comm, &rank);
	MPI_Comm_size(comm, &size);
	for (int i = 0; i < MOST; i++) in[i] = rank + 1, counts[i] = n, offsets[i] = n * i;
	MPI_Datatype type = MPI_INT;
	if (packed) MPI_Type_contiguous(n, MPI_INT, &type), MPI_Type_commit(&type);
	MPI_Datatype roots = rank == root ? type : MPI_DATATYPE_NULL;
	MPI_Request request = MPI_REQUEST_NULL;
#define IS(call) (!strcmp(name, call))
	if (IS("Barrier")) MPI_Barrier(comm);
	else if (IS("Bcast")) out[0] = in[0], MPI_Bcast(out, count, type, root, comm);
	else if (IS("Reduce")) MPI_Reduce(in, out, n, MPI_INT, MPI_SUM, root, comm);
	else if (IS("Allreduce")) MPI_Allreduce(in, out, n, MPI_INT, MPI_SUM, comm);
	else if (IS("Max")) MPI_Allreduce(in, out, n, MPI_INT, MPI_MAX, comm);
	else if (IS("Iallreduce")) MPI_Iallreduce(in, out, n, MPI_INT, MPI_SUM, comm, &request);
	else if (IS("Scan")) MPI_Scan(in, out, n, MPI_INT, MPI_SUM, comm);
	else if (IS("ReduceScatterBlock")) MPI_Reduce_scatter_block(in, out, n, MPI_INT, MPI_SUM, comm);
	else if (IS("ReduceScatter")) MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, comm);
	else if (IS("Gather")) MPI_Gather(in, n, MPI_INT, out, count, roots, root, comm);
	else if (IS("Scatter")) MPI_Scatter(in, count, roots, out, n, MPI_INT, root, comm);
	else if (IS("Allgather")) MPI_Allgather(in, n, MPI_INT, out, n, MPI_INT, comm);
	else if (IS("Alltoall")) MPI_Alltoall(in, n, MPI_INT, out, n, MPI_INT, comm);
	else if (IS("Gatherv")) MPI_Gatherv(in, n, MPI_INT, out, counts, offsets, MPI_INT, root, comm);
	else if (IS("Alltoallv")) MPI_Alltoallv(in, counts, offsets, MPI_INT, out, counts, offsets, MPI_INT, comm);
	else abort();
	if (request != MPI_REQUEST_NULL) MPI_Wait(&request, MPI_STATUS_IGNORE);
	if (packed) MPI_Type_free(&type);
	return out[0];
}

static int sum_at_last(MPI_Comm self, int key, void *fint, void *state) { return collect("Allreduce", MPI_Comm_f2c((intptr_t)fint), 0, 1, 0) < 0; }

static void at_finalize(intptr_t fint) {
	int key;
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_at_last, &key, NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)fint);
	MPI_Comm_free_keyval(&key);
}

int foreign_call(const char *name, int fint, int a, int b) {
	MPI_Comm comm = MPI_Comm_f2c(fint), part;
	MPI_Status status;
	MPI_Request request;
	MPI_Group group;
	int got = 0;
	if (IS("Send")) MPI_Send(&b, 1, MPI_INT, a, TAG, comm);
	else if (IS("Ssend")) MPI_Ssend(&b, 1, MPI_INT, a, TAG, comm);
	else if (IS("Recv")) MPI_Recv(&got, 1, MPI_INT, a < 0 ? MPI_ANY_SOURCE : a, TAG, comm, &status);
	else if (IS("Cancel")) return receive_or_cancel(comm, a, b);
	else if (IS("Probe")) MPI_Probe(a, MPI_ANY_TAG, comm, &status);
	else if (IS("Sendrecv")) MPI_Sendrecv(&a, 1, MPI_INT, a, TAG, &got, 1, MPI_INT, b, TAG, comm, &status), got += 100 * status.MPI_SOURCE;
	else if (IS("Waitall") || IS("Waitany") || IS("Testall") || IS("Startall")) got = exchange(comm, a, b, name);
	else if (IS("Split")) MPI_Comm_split(comm, a, b, &part), got = MPI_Comm_c2f(part);
	else if (IS("Dup")) MPI_Comm_dup(comm, &part), got = MPI_Comm_c2f(part);
	else if (IS("Idup")) MPI_Comm_idup(comm, &part, &request), MPI_Wait(&request, &status), got = MPI_Comm_c2f(part);
	else if (IS("CreateGroup")) MPI_Comm_group(comm, &group), MPI_Comm_create_group(comm, group, 0, &part), got = MPI_Comm_c2f(part);
	else if (IS("AtFinalize")) at_finalize(fint);
	else if (IS("Abort")) MPI_Abort(comm, a);
	else got = collect(name, comm, a, abs(b), b < 0);
	return got;
}

static struct {
	pthread_t thread;
	int comm, peer, receives;
	const char *gate;
} late;

static void *run_late(void *unused) {
	while (access(late.gate, F_OK) != 0) usleep(10000);
	foreign_call(late.receives ? "Recv" : "Send", late.comm, late.peer, 5);
	return NULL;
}

void foreign_start_thread(int comm, int peer, int receives, const char *gate) {
	late.comm = comm, late.peer = peer, late.receives = receives, late.gate = gate;
	pthread_create(&late.thread, NULL, run_late, NULL);
}

void foreign_join_thread(void) { pthread_join(late.thread, NULL); }
