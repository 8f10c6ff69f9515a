// The MPI 5 standard's binary interface has other names for a handle's integer.
#pragma once
#if __has_include(<mpi.h>)
#include <mpi.h>
#else
#include <mpi/mpi.h>
#endif

#if defined(MPI_ABI_VERSION) && MPI_ABI_VERSION > 0
#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Win_c2f MPI_Win_toint
#define MPI_Win_f2c MPI_Win_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#elif defined(MPICH_NUMVERSION) && !defined(MPI_Comm_c2f) // Intel's library lacks these functions.
#define MPI_Comm_c2f(handle) (handle)
#define MPI_Comm_f2c(fint) (fint)
#define MPI_Win_c2f(handle) (handle)
#define MPI_Win_f2c(fint) (fint)
#endif
