// The C twin of ../twin_rank.go: the same work, in a program that has nothing of mpiguard's.
// Usage, on two ranks: twin single|multiple FILE SAMPLES [WORK BYTES TIMES]...
#include "../../foreign/fint.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BURSTS = 5, TRIPS = 100, SPINS_PER_YIELD = 1 << 14, SIDE = 64, FACES = 6, LONGEST = 16 << 20 };

static int rank, other;
static char *out, *in;
static MPI_Request faces[2 * FACES];

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

// The least time in which the two ranks pass a cache line there and back.
static double round_trip(_Atomic uint64_t *line) {
	static uint64_t trips;
	double least = 1;
	for (int burst = 0; burst < BURSTS; burst++) {
		double began = now();
		for (int i = 0; i < TRIPS; i++, trips++) {
			for (int spins = 1; *line != 2 * trips + rank; spins++)
				if (spins % SPINS_PER_YIELD == 0) sched_yield();
			*line = 2 * trips + rank + 1;
		}
		double took = (now() - began) / TRIPS;
		if (took < least) least = took;
	}
	return least;
}

static void pingpong(int bytes, int times) {
	while (times--) {
		if (rank == 0) MPI_Send(in, bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD);
		MPI_Recv(in, bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (rank == 1) MPI_Send(in, bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD);
	}
}

static void exchange(int bytes, int times) {
	MPI_Request requests[2];
	while (times--) {
		MPI_Irecv(in, bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD, &requests[0]);
		MPI_Isend(out, bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD, &requests[1]);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	}
}

static void allreduce(int bytes, int times) {
	while (times--) MPI_Allreduce(out, in, bytes / sizeof(double), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void alltoall(int bytes, int times) {
	while (times--) MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void solver(int bytes, int times) {
	while (times--) {
		MPI_Startall(2 * FACES, faces);
		MPI_Waitall(2 * FACES, faces, MPI_STATUSES_IGNORE);
		allreduce(bytes, 2);
	}
}

static void *ones(size_t count) {
	double *cells = malloc(count * sizeof *cells);
	for (size_t i = 0; i < count; i++) cells[i] = 1;
	return cells;
}

// The periodic array is cut along its first axis, so along the others each rank is its own neighbour.
static void make_faces(void) {
	int sizes[] = {SIDE + 2, SIDE + 2, SIDE + 2};
	double *cube = ones(sizes[0] * sizes[1] * sizes[2]);
	for (int i = 0; i < 2 * FACES; i++) {
		int sends = i / FACES, face = i % FACES, axis = face / 2, peer = axis ? rank : other;
		int counts[] = {SIDE, SIDE, SIDE}, starts[] = {1, 1, 1};
		counts[axis] = 1;
		starts[axis] = face % 2 ? SIDE + !sends : sends;
		MPI_Datatype type;
		MPI_Type_create_subarray(3, sizes, counts, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
		MPI_Type_commit(&type);
		if (sends) MPI_Send_init(cube, 1, type, peer, face, MPI_COMM_WORLD, &faces[i]);
		else MPI_Recv_init(cube, 1, type, peer, face ^ 1, MPI_COMM_WORLD, &faces[i]);
		MPI_Type_free(&type);
	}
}

static void (*work_named(const char *name))(int, int) {
	if (!strcmp(name, "pingpong")) return pingpong;
	if (!strcmp(name, "exchange")) return exchange;
	if (!strcmp(name, "allreduce")) return allreduce;
	if (!strcmp(name, "alltoall")) return alltoall;
	if (!strcmp(name, "solver")) return solver;
	abort();
}

int main(int argc, char **argv) {
	int provided, samples = atoi(argv[3]);
	if (strcmp(argv[1], "multiple")) MPI_Init(&argc, &argv);
	else MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	other = 1 - rank;
	_Atomic uint64_t *line = mmap(NULL, sizeof *line, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[2], O_RDWR), 0);
	if (line == MAP_FAILED) abort();
	out = ones(2 * LONGEST / sizeof(double));
	in = ones(2 * LONGEST / sizeof(double));
	make_faces();

	for (int i = 4; i < argc; i += 3) {
		void (*work)(int, int) = work_named(argv[i]);
		int bytes = atoi(argv[i + 1]), times = atoi(argv[i + 2]);
		work(bytes, times / 2 + 1);
		MPI_Barrier(MPI_COMM_WORLD); // No rank may need the other's progress while that one spins.
		double before = round_trip(line);
		for (int sample = 0; sample < samples; sample++) {
			double began = now();
			work(bytes, times);
			MPI_Barrier(MPI_COMM_WORLD);
			double took = (now() - began) / times, after = round_trip(line);
			if (rank == 0) printf("sample %s %d %g %g %g\n", argv[i], bytes, took, before, after);
			before = after;
		}
	}
	for (int i = 0; i < 2 * FACES; i++) MPI_Request_free(&faces[i]);
	return MPI_Finalize();
}
