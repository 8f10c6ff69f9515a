#pragma once
#include "shim.h"

enum { MPIGUARD_ISEND, MPIGUARD_ISSEND, MPIGUARD_IRECV, MPIGUARD_SEND_INIT, MPIGUARD_RECV_INIT };

void mpiguard_send(mpiguard_handle comm, char *buf, int64_t count, int type, int dest, int tag, int synchronous, int to_self, int *code);
void mpiguard_recv(mpiguard_handle comm, char *buf, int64_t count, int type, int source, int tag, mpiguard_status *result);
mpiguard_status mpiguard_sendrecv(mpiguard_handle comm, char *out, int64_t out_count, int out_type, int dest, int out_tag,
	char *in, int64_t in_count, int in_type, int source, int in_tag, uint64_t *record, uint64_t sending);
mpiguard_status mpiguard_probe(mpiguard_handle comm, int source, int tag, int *found, mpiguard_handle *message);
mpiguard_status mpiguard_mrecv(mpiguard_handle message, char *buf, int64_t count, int type);
int mpiguard_post(mpiguard_handle comm, int mode, char *buf, int64_t count, int type, int peer, int tag, mpiguard_handle *request);
