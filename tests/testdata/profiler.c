// A profiling tool, which prints a line for each call that it sees of a few kinds.
#include <mpi.h>
#include <stdio.h>

static void note(const char *call, int count) { dprintf(1, "the tool sees %s of %d\n", call, count); }

int MPI_Scan(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
	note("Scan", count);
	return PMPI_Scan(in, out, count, type, op, comm);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[]) {
	note("Waitall", count);
	return PMPI_Waitall(count, requests, statuses);
}

int MPI_Sendrecv(const void *in, int sent, MPI_Datatype sent_type, int dest, int dest_tag,
	void *out, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status) {
	if (comm == MPI_COMM_WORLD) note("Sendrecv", count); // Init tries its checked reads on a private communicator.
	return PMPI_Sendrecv(in, sent, sent_type, dest, dest_tag, out, count, type, source, tag, comm, status);
}
