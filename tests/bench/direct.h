// Sends the C loops straight to the library. They would otherwise pay for mpiguard's wrappers, which would flatter Go.
#define _GNU_SOURCE
#include "../foreign/fint.h"

#include <dlfcn.h>

#define DIRECT(name) \
	({ \
		static __typeof__(P##name) *function; \
		function ? function : (function = dlsym(RTLD_NEXT, #name)); \
	})

#define MPI_Allgather(...) DIRECT(MPI_Allgather)(__VA_ARGS__)
#define MPI_Allreduce(...) DIRECT(MPI_Allreduce)(__VA_ARGS__)
#define MPI_Alltoallv(...) DIRECT(MPI_Alltoallv)(__VA_ARGS__)
#define MPI_Alltoallw(...) DIRECT(MPI_Alltoallw)(__VA_ARGS__)
#define MPI_File_write_at_all(...) DIRECT(MPI_File_write_at_all)(__VA_ARGS__)
#define MPI_Iallreduce(...) DIRECT(MPI_Iallreduce)(__VA_ARGS__)
#define MPI_Irecv(...) DIRECT(MPI_Irecv)(__VA_ARGS__)
#define MPI_Isend(...) DIRECT(MPI_Isend)(__VA_ARGS__)
#define MPI_Recv(...) DIRECT(MPI_Recv)(__VA_ARGS__)
#define MPI_Recv_init(...) DIRECT(MPI_Recv_init)(__VA_ARGS__)
#define MPI_Request_free(...) DIRECT(MPI_Request_free)(__VA_ARGS__)
#define MPI_Send(...) DIRECT(MPI_Send)(__VA_ARGS__)
#define MPI_Send_init(...) DIRECT(MPI_Send_init)(__VA_ARGS__)
#define MPI_Sendrecv(...) DIRECT(MPI_Sendrecv)(__VA_ARGS__)
#define MPI_Startall(...) DIRECT(MPI_Startall)(__VA_ARGS__)
#define MPI_Wait(...) DIRECT(MPI_Wait)(__VA_ARGS__)
#define MPI_Waitall(...) DIRECT(MPI_Waitall)(__VA_ARGS__)
#define MPI_Waitany(...) DIRECT(MPI_Waitany)(__VA_ARGS__)
#define MPI_Win_flush(...) DIRECT(MPI_Win_flush)(__VA_ARGS__)
