// Classes that some libraries lack. No error has a negative class.
#pragma once
#include "shim.h"

#ifndef MPI_ERR_PROC_ABORTED
#define MPI_ERR_PROC_ABORTED (-1)
#endif
#ifndef MPI_ERR_VALUE_TOO_LARGE
#define MPI_ERR_VALUE_TOO_LARGE (-2)
#endif
#ifndef MPI_ERR_SESSION
#define MPI_ERR_SESSION (-3)
#endif
#ifndef MPI_ERR_ERRHANDLER
#define MPI_ERR_ERRHANDLER (-4)
#endif
#ifndef MPI_ERR_ABI
#define MPI_ERR_ABI (-5)
#endif
#ifndef MPI_ERR_PROC_FAILED
#define MPI_ERR_PROC_FAILED (-6)
#endif
#ifndef MPI_ERR_PROC_FAILED_PENDING
#define MPI_ERR_PROC_FAILED_PENDING (-7)
#endif
#ifndef MPI_ERR_REVOKED
#define MPI_ERR_REVOKED (-8)
#endif

void mpiguard_describe(int code, int *class, char *text);
