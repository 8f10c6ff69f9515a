// A C main program that starts MPI before any Go code is loaded.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
	int provided;
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
	int (*count)(int) = (int (*)(int))dlsym(dlopen(argv[1], RTLD_NOW), "count_ranks");
	printf("Go counts %d\n", count(MPI_Comm_c2f(MPI_COMM_WORLD)));
	return MPI_Finalize();
}
