//go:build petsc

package main

/*
#cgo pkg-config: petsc mpi
#include <petscksp.h>

static PetscErrorCode solve(MPI_Fint fortran, PetscInt n, PetscInt points, const double *f, double *u) {
	MPI_Comm comm = MPI_Comm_f2c(fortran);
	Mat A;
	PetscInt first, end;
	PetscCall(MatCreateAIJ(comm, points, points, n * n, n * n, 5, NULL, 4, NULL, &A));
	PetscCall(MatGetOwnershipRange(A, &first, &end));
	for (PetscInt i = first; i < end; i++) {
		// PETSc skips the negative columns, which stand for the edge.
		PetscInt columns[] = {i, i - n, i + n < n * n ? i + n : -1, i % n ? i - 1 : -1, (i + 1) % n ? i + 1 : -1};
		PetscCall(MatSetValues(A, 1, &i, 5, columns, (double[]){4, -1, -1, -1, -1}, INSERT_VALUES));
	}
	PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
	PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));

	Vec b, x;
	KSP solver;
	PetscCall(VecCreateMPIWithArray(comm, 1, points, n * n, f, &b));
	PetscCall(VecCreateMPIWithArray(comm, 1, points, n * n, u, &x));
	PetscCall(KSPCreate(comm, &solver));
	PetscCall(KSPSetOperators(solver, A, A));
	PetscCall(KSPSetType(solver, KSPCG));
	PetscCall(KSPSetTolerances(solver, 1e-12, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
	PetscCall(KSPSetErrorIfNotConverged(solver, PETSC_TRUE));
	PetscCall(KSPSetFromOptions(solver));
	PetscCall(KSPSolve(solver, b, x));

	// PETSc may not keep Go's slices beyond this call.
	PetscCall(VecDestroy(&b));
	PetscCall(VecDestroy(&x));
	PetscCall(KSPDestroy(&solver));
	return MatDestroy(&A);
}
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

// startPETSc also arranges for PETSc's end, which must come before MPI's.
func startPETSc() error {
	if err := check("PetscInitialize", C.PetscInitializeNoArguments()); err != nil {
		return err
	}
	mpi.OnFinalize(func() error { return check("PetscFinalize", C.PetscFinalize()) })
	return nil
}

// solve returns this rank's part of u, given its part of f. It is collective.
func solve(c *comm.Comm, n int, f []float64) ([]float64, error) {
	handle, err := c.Fortran()
	if err != nil {
		return nil, err
	}
	u := make([]float64, len(f))
	return u, check("the solve", C.solve(C.MPI_Fint(handle), C.PetscInt(n), C.PetscInt(len(f)), doubles(f), doubles(u)))
}

func doubles(values []float64) *C.double { return (*C.double)(unsafe.SliceData(values)) }

func check(step string, code C.PetscErrorCode) error {
	if code != 0 {
		return fmt.Errorf("%s has failed with PETSc's error %d", step, code)
	}
	return nil
}
