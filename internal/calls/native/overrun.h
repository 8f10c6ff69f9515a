// What the check of Open MPI's reads, in package interpose, shares with the choice of a guard in overrun.go.
#pragma once
#include "shim.h"

// The check fails every read of fewer bytes. The library sends such a message with its header, unless it is told otherwise.
enum { MPIGUARD_SHORTEST_READ = 2048 };

// Go sets the first while reads are to be checked. The check sets the second once it has passed one, which then succeeded.
extern int mpiguard_checks_reads, mpiguard_has_checked_read;

int mpiguard_overrides_open_mpi(void);
int mpiguard_open_mpi_parameter_count(void);
char *mpiguard_describe_open_mpi_parameter(int index);

static inline int mpiguard_exchange_unguarded(mpiguard_handle comm, char *out, char *in, int length, int to, int from, int tag) {
	return OURS(MPI_Sendrecv(out, length, MPI_UINT8_T, to, tag, in, length, MPI_UINT8_T, from, tag, (MPI_Comm)comm, MPI_STATUS_IGNORE));
}
