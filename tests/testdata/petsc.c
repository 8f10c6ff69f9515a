// A client of PETSc, with the routines that components_test.go describes.
#include <petscksp.h>

enum { N = 100 };
static KSP solver;
static Vec b, x;

#define TRY(call) PetscCallAbort(PETSC_COMM_WORLD, call)

// The second differences of i (N + 1 - i) are all -2.
void start(int *argument) {
	PETSC_COMM_WORLD = MPI_Comm_f2c(*argument);
	TRY(PetscInitializeNoArguments());
	Mat A;
	PetscInt first, end;
	TRY(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, N, N, 3, NULL, 2, NULL, &A));
	TRY(MatGetOwnershipRange(A, &first, &end));
	for (PetscInt i = first; i < end; i++) {
		PetscInt columns[] = {i - 1, i, i + 1 < N ? i + 1 : -1};
		PetscScalar values[] = {-1, 2, -1};
		TRY(MatSetValues(A, 1, &i, 3, columns, values, INSERT_VALUES));
	}
	TRY(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
	TRY(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
	TRY(MatCreateVecs(A, &x, &b));
	TRY(VecSet(b, 2));
	TRY(KSPCreate(PETSC_COMM_WORLD, &solver));
	TRY(KSPSetOperators(solver, A, A));
	TRY(KSPSetType(solver, KSPCG));
	TRY(KSPSetTolerances(solver, 1e-12, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
	TRY(KSPSetUp(solver));
	TRY(MatDestroy(&A));
}

void work(int *right) {
	TRY(KSPSolve(solver, b, x));
	PetscInt first, end;
	const PetscScalar *values;
	TRY(VecGetOwnershipRange(x, &first, &end));
	TRY(VecGetArrayRead(x, &values));
	*right = 0;
	for (PetscInt i = first; i < end; i++) *right += fabs(values[i - first] - (i + 1) * (N - i)) < 1e-6;
	TRY(VecRestoreArrayRead(x, &values));
}

// Solves again and again, without returning to Go.
void work_for(int *seconds) {
	double until = MPI_Wtime() + *seconds;
	for (int more = 1; more; MPI_Bcast(&more, 1, MPI_INT, 0, PETSC_COMM_WORLD)) {
		work(seconds);
		more = MPI_Wtime() < until;
	}
}

// This is what the option -on_error_mpiabort does.
void give_up(int *rank) {
	if (*rank != 1) return;
	PetscPushErrorHandler(PetscMPIAbortErrorHandler, NULL);
	VecCreate(PETSC_COMM_SELF, &x);
	VecSetType(x, "no such type");
}

void finish(int *unused) {
	TRY(KSPDestroy(&solver));
	TRY(VecDestroy(&b));
	TRY(VecDestroy(&x));
	TRY(PetscFinalize());
}
