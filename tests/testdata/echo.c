// A C program of its own, which returns each message from rank 0 with its tag. It ends after tag 99.
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Status status;
	do {
		int length;
		MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
		MPI_Get_count(&status, MPI_BYTE, &length);
		char *data = malloc(length + 1);
		MPI_Recv(data, length, MPI_BYTE, 0, status.MPI_TAG, MPI_COMM_WORLD, &status);
		MPI_Send(data, length, MPI_BYTE, 0, status.MPI_TAG, MPI_COMM_WORLD);
		free(data);
	} while (status.MPI_TAG != 99);
	return MPI_Finalize();
}
