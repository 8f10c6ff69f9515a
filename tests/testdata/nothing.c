// What the benchmark compares Init and Finalize with.
#include "loops.h"

int main(void) {
	int provided;
	MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &provided);
	return MPI_Finalize();
}
