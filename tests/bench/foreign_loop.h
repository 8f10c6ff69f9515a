// Calls that take next to no time on one rank, so that what the wrappers add shows. LOOP names the function.
void LOOP(int work, int times) {
	int in = 0, out;
	MPI_Request requests[2];
	MPI_Status statuses[2];
	for (; times > 0; times--) {
		switch (work) {
		case 0: MPI_Send(&in, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD); break;
		case 1: MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); break;
		case 2:
			MPI_Irecv(&out, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[0]);
			MPI_Isend(&in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[1]);
			MPI_Waitall(2, requests, statuses);
		}
	}
}
