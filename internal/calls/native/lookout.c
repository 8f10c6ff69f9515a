#define _GNU_SOURCE
#include "lookout.h"

#include <poll.h>
#include <sys/socket.h>

// A probe that finds nothing makes the progress that lets the next one succeed. A failure is news too.
static int has_message(mpiguard_handle comm, int tag) {
	int there = 0;
	for (int probes = 0; probes < 2 && !there; probes++)
		if (OURS(MPI_Iprobe(MPI_ANY_SOURCE, tag, (MPI_Comm)comm, &there, MPI_STATUS_IGNORE)) != MPI_SUCCESS) return 1;
	return there;
}

// Sends a byte whenever a look finds news, and returns once the socket is shut down.
void mpiguard_look_out(mpiguard_handle comm, int tag, mpiguard_handle deaths_in, int64_t nanoseconds, int socket) {
	const struct timespec interval = {nanoseconds / 1000000000, nanoseconds % 1000000000};
	for (int dead = 0; ppoll(&(struct pollfd){socket, POLLIN}, 1, &interval, NULL) <= 0;) {
		int news = has_message(comm, tag), dead_before = dead;
		if (deaths_in) mpiguard_failed(deaths_in, 0, NULL, 0, &dead);
		if (news || dead != dead_before) send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	}
}
