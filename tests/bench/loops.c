#include "direct.h"
#include "loops.h"

#include <stdlib.h>

void one_send(char *buf, int bytes, int peer) { MPI_Send(buf, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD); }
void one_recv(char *buf, int bytes, int peer) { MPI_Recv(buf, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
void one_allreduce(double *in, double *out, int count) { MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }
void one_put(char *buf, int bytes, int target, int win) { MPI_Put(buf, bytes, MPI_BYTE, target, 0, bytes, MPI_BYTE, MPI_Win_f2c(win)); }
void one_flush(int target, int win) { MPI_Win_flush(target, MPI_Win_f2c(win)); }

void one_write(char *buf, int bytes, int rank, int file) {
	MPI_File_write_at_all(MPI_File_f2c(file), (MPI_Offset)rank * bytes, buf, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
}

void pingpong_loop(char *buf, int bytes, int rank, int times) {
	while (times--) {
		if (rank == 0) one_send(buf, bytes, 1);
		one_recv(buf, bytes, 1 - rank);
		if (rank == 1) one_send(buf, bytes, 0);
	}
}

void allreduce_loop(double *in, double *out, int count, int times) {
	while (times--) one_allreduce(in, out, count);
}

static MPI_Request requests[8];

void halo_init(char *cells, int bytes, int rank) {
	for (int i = 0; i < 4; i++) {
		MPI_Recv_init(cells + i * bytes, bytes, MPI_BYTE, 1 - rank, i, MPI_COMM_WORLD, &requests[i]);
		MPI_Send_init(cells + (4 + i) * bytes, bytes, MPI_BYTE, 1 - rank, i, MPI_COMM_WORLD, &requests[4 + i]);
	}
}

void halo_loop(int times) {
	MPI_Status statuses[8];
	while (times--) {
		MPI_Startall(8, requests);
		MPI_Waitall(8, requests, statuses);
	}
}

void halo_free(void) {
	for (int i = 0; i < 8; i++) MPI_Request_free(&requests[i]);
}

static void post(char *cells, int pairs, int bytes, int peer, int tags, MPI_Request *posted) {
	for (int i = 0; i < pairs; i++) MPI_Irecv(cells + i * bytes, bytes, MPI_BYTE, peer, i % tags, MPI_COMM_WORLD, &posted[i]);
	for (int i = 0; i < pairs; i++) MPI_Isend(cells + (pairs + i) * bytes, bytes, MPI_BYTE, peer, i % tags, MPI_COMM_WORLD, &posted[pairs + i]);
}

void exchange_loop(char *cells, int pairs, int bytes, int peer, int times) {
	MPI_Request posted[2 * pairs];
	MPI_Status statuses[2 * pairs];
	while (times--) {
		post(cells, pairs, bytes, peer, pairs, posted);
		MPI_Waitall(2 * pairs, posted, statuses);
	}
}

void waitany_loop(char *cells, int pairs, int peer) {
	MPI_Request posted[2 * pairs];
	MPI_Status status;
	post(cells, pairs, 8, peer, 1, posted);
	for (int left = 2 * pairs, index; left; left--) MPI_Waitany(2 * pairs, posted, &index, &status);
}

void iallreduce_loop(double *in, double *out, int times) {
	for (MPI_Request request; times--; MPI_Wait(&request, MPI_STATUS_IGNORE)) MPI_Iallreduce(in, out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
}

void max_loop(double *in, double *out, int count, int times) {
	while (times--) MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

void alltoallv_loop(char *out, char *in, int bytes, int times) {
	int counts[] = {bytes, bytes}, offsets[] = {0, bytes};
	while (times--) MPI_Alltoallv(out, counts, offsets, MPI_BYTE, in, counts, offsets, MPI_BYTE, MPI_COMM_WORLD);
}

void sendrecv_loop(char *out, char *in, int bytes, int peer, int times) {
	MPI_Status status;
	while (times--) MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, in, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &status);
}

void allgather_loop(char *out, char *in, int bytes, int times) {
	while (times--) MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

void minloc_loop(int rank, int times) {
	struct { double value; int rank; } mine = {1.5, rank}, least;
	while (times--) MPI_Allreduce(&mine, &least, 1, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
}
