// The C loops that everything is measured against, and single calls for the bare cgo loops.
#include "../foreign/fint.h"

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

void exchange_loop(char *cells, int pairs, int bytes, int peer, int times);
void waitany_loop(char *cells, int pairs, int peer);
void iallreduce_loop(double *in, double *out, int times);
void max_loop(double *in, double *out, int count, int times);
void alltoallv_loop(char *out, char *in, int bytes, int times);
void sendrecv_loop(char *out, char *in, int bytes, int peer, int times);
void allgather_loop(char *out, char *in, int bytes, int times);
void minloc_loop(int rank, int times);
