// What the sentinel and the writer share. Both have discarded the state of libc, so they call the kernel only, through syscall.
#pragma once
#define _GNU_SOURCE
#include "plan.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static inline int open_at(int folder, const char *path, int flags) { return syscall(SYS_openat, folder, path, flags | O_CLOEXEC, 0666); }
static inline void close_fd(int fd) { syscall(SYS_close, fd); }
static inline long fork_bare(void) { return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); } // fork would run the libraries' handlers.
static inline void quit(int status) { syscall(SYS_exit_group, status); }

static inline int poll_for(struct pollfd *fds, long count, int milliseconds) {
	struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
	return syscall(SYS_ppoll, fds, count, milliseconds < 0 ? NULL : &limit, NULL, 0L);
}

// Serves the rank's orders and copies its record, until the rank has ended.
void mpiguard_run_writer(mpiguard_plan *, mpiguard_descriptors);
