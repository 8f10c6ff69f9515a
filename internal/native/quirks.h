// Faults of MPI libraries that are cured in C. quirks.go lists them all.
#pragma once

#if defined(OPEN_MPI)
#define MPIGUARD_OPEN_MPI 1
#if __has_include(<mpi-ext.h>) && OMPI_MAJOR_VERSION >= 5
#include <mpi-ext.h>
#elif __has_include(<mpi/mpi-ext.h>) && OMPI_MAJOR_VERSION >= 5
#include <mpi/mpi-ext.h>
#endif
#else
#define MPIGUARD_OPEN_MPI 0
#endif

#if defined(MPICH_NUMVERSION)
#define MPIGUARD_MPICH (MPICH_NUMVERSION / 10000000)
#else
#define MPIGUARD_MPICH 0
#endif

// MPICH declares ULFM's calls too, but no job survives a death there.
#if defined(OMPI_HAVE_MPI_EXT_FTMPI)
#define MPIGUARD_ULFM 1
#else
#define MPIGUARD_ULFM 0
#endif

int mpiguard_hides_truncation(MPI_Comm comm, int dest, int64_t count, int type);
int mpiguard_send_copy(MPI_Comm comm, const char *buf, int count, int type, int dest, int tag);
int mpiguard_abort_under_lock(int status);
void mpiguard_skip_farewells(void);
void mpiguard_evict_ucx_handlers(void);
int mpiguard_is_library_code(void *address);

int mpiguard_make_reductions(void);
MPI_Op mpiguard_integer_reduction(MPI_Op op, MPI_Datatype type);
int mpiguard_reduce(char *send, char *recv, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm);
int mpiguard_accumulate(char *buf, int64_t count, int type, int target, int64_t at, int op, MPI_Win win);
