// Some libraries lack these classes. They get negative numbers there, which no error has.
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

// Stores the library's text for an error code, and returns its errhandler.Class, or 0 if we know no such class.
int mpiguard_describe(int code, char *text);
const char *mpiguard_class_name(size_t class);
