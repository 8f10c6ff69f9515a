// The C loops that everything is measured against, and single calls for the bare cgo loops.
#if __has_include(<mpi.h>)
#include <mpi.h>
#else
#include <mpi/mpi.h>
#endif

void one_send(char *buf, int bytes, int peer);
void one_recv(char *buf, int bytes, int peer);
void one_allreduce(double *in, double *out, int count);
void one_put(char *buf, int bytes, int target, int win);
void one_flush(int target, int win);
void one_write(char *buf, int bytes, int rank, int file);

void pingpong_loop(char *buf, int bytes, int rank, int times);
void allreduce_loop(double *in, double *out, int count, int times);
void halo_init(char *cells, int bytes, int rank);
void halo_loop(int times);
void halo_free(void);
