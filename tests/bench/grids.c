#include "direct.h"
#include "grids.h"

#include <stdlib.h>

static MPI_Datatype subarray(int *sizes, int *counts, int *starts) {
	MPI_Datatype type;
	MPI_Type_create_subarray(3, sizes, counts, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
	MPI_Type_commit(&type);
	return type;
}

enum { DIRECTIONS = 27 };

static double *cube;
static MPI_Request sides[2 * DIRECTIONS];
static int side_count;

// The first axis is cut, and along the others each rank is its own neighbour.
void cube_init(int side, int corners, int rank) {
	int sizes[] = {side + 2, side + 2, side + 2}, cells = sizes[0] * sizes[1] * sizes[2];
	cube = malloc(cells * sizeof *cube);
	for (int i = 0; i < cells; i++) cube[i] = 1;
	side_count = 0;
	for (int i = 0; i < 2 * DIRECTIONS; i++) {
		int sends = i / DIRECTIONS, tag = i % DIRECTIONS, steps[] = {tag / 9 - 1, tag / 3 % 3 - 1, tag % 3 - 1};
		int crossings = abs(steps[0]) + abs(steps[1]) + abs(steps[2]), peer = steps[0] ? 1 - rank : rank, counts[3], starts[3];
		if (crossings == 0 || (crossings > 1 && !corners)) continue;
		for (int axis = 0; axis < 3; axis++) {
			counts[axis] = steps[axis] ? 1 : side;
			starts[axis] = (steps[axis] > 0 ? side : 1) + (sends ? 0 : steps[axis]);
		}
		MPI_Datatype type = subarray(sizes, counts, starts);
		if (sends) MPI_Send_init(cube, 1, type, peer, tag, MPI_COMM_WORLD, &sides[side_count++]);
		else MPI_Recv_init(cube, 1, type, peer, DIRECTIONS - 1 - tag, MPI_COMM_WORLD, &sides[side_count++]);
		MPI_Type_free(&type);
	}
}

void cube_loop(int times) {
	MPI_Status statuses[2 * DIRECTIONS];
	while (times--) {
		MPI_Startall(side_count, sides);
		MPI_Waitall(side_count, sides, statuses);
	}
}

void cube_free(void) {
	for (int i = 0; i < side_count; i++) MPI_Request_free(&sides[i]);
	free(cube);
}

static MPI_Datatype leaving[2], arriving[2];

// Each of two ranks has half of the first axis, and wants half of the given one.
void transpose_init(int side, int axis) {
	int half = side / 2, have[] = {half, side, side}, want[] = {side, side, side}, counts[] = {half, side, side};
	want[axis] = counts[axis] = half;
	for (int peer = 0; peer < 2; peer++) {
		int from[] = {0, 0, 0}, to[] = {peer * half, 0, 0};
		from[axis] = peer * half;
		leaving[peer] = subarray(have, counts, from);
		arriving[peer] = subarray(want, counts, to);
	}
}

void transpose_run(double *from, double *to) {
	int ones[] = {1, 1}, zeros[] = {0, 0};
	MPI_Alltoallw(from, ones, zeros, leaving, to, ones, zeros, arriving, MPI_COMM_WORLD);
}

void transpose_free(void) {
	for (int peer = 0; peer < 2; peer++) {
		MPI_Type_free(&leaving[peer]);
		MPI_Type_free(&arriving[peer]);
	}
}
