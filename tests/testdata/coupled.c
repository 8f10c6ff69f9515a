// A rank that knows nothing of mpiguard. It takes the steps that its arguments name.
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;
static volatile sig_atomic_t resumed;

static void resume(int sig) { resumed = 1; }

static void take(const char *step) {
	const MPI_Comm world = MPI_COMM_WORLD;
	MPI_Comm made = MPI_COMM_NULL;
	int64_t number = rank;
	if (!strcmp(step, "dup")) {
		MPI_Comm_dup(world, &made);
		MPI_Bcast(&number, 1, MPI_INT64_T, 0, made);
		printf("C has got %lld by Bcast\n", (long long)number);
	} else if (!strcmp(step, "any")) {
		char data[4096];
		MPI_Status status;
		MPI_Recv(data, sizeof data, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status);
		printf("C has got tag %d\n", status.MPI_TAG);
	} else if (!strcmp(step, "apart")) {
		MPI_Comm_split(world, 1, 0, &made);
	} else if (!strcmp(step, "together")) {
		MPI_Comm_split(world, 0, -rank, &made);
		MPI_Barrier(made);
	} else if (!strcmp(step, "host")) {
		MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
	} else if (!strcmp(step, "create")) {
		MPI_Group all, ends;
		MPI_Comm_group(world, &all);
		MPI_Group_incl(all, 2, (int[]){size - 1, 0}, &ends);
		MPI_Comm_create(world, ends, &made);
		if (made != MPI_COMM_NULL) MPI_Barrier(made);
		MPI_Group_free(&ends);
		MPI_Group_free(&all);
	} else if (!strcmp(step, "sum")) {
		MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT64_T, MPI_SUM, world);
	} else if (!strcmp(step, "meet")) {
		MPI_Barrier(world);
	} else if (!strcmp(step, "gather")) {
		MPI_Allgatherv(&number, 1, MPI_INT64_T, (int64_t[3]){0}, (int[]){1, 1, 1}, (int[]){0, 1, 2}, MPI_INT64_T, world);
	} else if (!strcmp(step, "send")) {
		MPI_Send(&number, 1, MPI_INT64_T, size - 1 - rank, 5, world);
	} else if (!strcmp(step, "max")) {
		static uint32_t values[5000];
		for (int i = 0; i < 5000; i++) values[i] = i % size == rank ? 3000000000u : 7;
		MPI_Allreduce(MPI_IN_PLACE, values, 5000, MPI_UINT32_T, MPI_MAX, world);
	} else if (!strcmp(step, "bytes") || !strcmp(step, "few bytes")) {
		uint8_t values[5000];
		memset(values, 200, sizeof values);
		MPI_Allreduce(MPI_IN_PLACE, values, step[0] == 'f' ? 15 : 5000, MPI_UINT8_T, MPI_SUM, world);
	} else if (!strcmp(step, "locate")) {
		struct { double value; int rank; } real = {-1.5 * rank, rank};
		struct { short value; int rank; } whole = {rank - 9, rank};
		MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_DOUBLE_INT, MPI_MINLOC, world);
		MPI_Allreduce(MPI_IN_PLACE, &whole, 1, MPI_SHORT_INT, MPI_MAXLOC, world);
		printf("C has located %g on %d and %d on %d\n", real.value, real.rank, whole.value, whole.rank);
	} else if (!strcmp(step, "pause")) {
		signal(SIGUSR1, resume);
		printf("rank %d is process %d.\n", rank, getpid());
		fflush(stdout);
		while (!resumed) usleep(10000);
	} else if (!strcmp(step, "exit")) {
		exit(4);
	} else if (!strcmp(step, "die")) {
		raise(SIGKILL);
	} else if (!strcmp(step, "abort")) {
		MPI_Abort(world, 7);
	} else {
		printf("there is no step %s\n", step);
		MPI_Abort(world, 99);
	}
	fflush(stdout);
	if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
}

int main(int count, char **words) {
	MPI_Init(&count, &words);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int i = 1; i < count; i++) take(words[i]);
	return MPI_Finalize();
}
