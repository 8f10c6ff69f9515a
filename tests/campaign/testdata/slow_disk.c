// Preloaded into a rank, this makes one flush or close of a file called slow-* take seconds.
// The rank asks for that with a file stall-fsync-PID or stall-close-PID in the same folder.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void stall_if_asked(int fd, const char *call) {
	char link[64], path[4096] = "";
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	char *name = readlink(link, path, sizeof path - 64) > 0 ? strrchr(path, '/') : NULL;
	if (!name || strncmp(name, "/slow-", 6) != 0) return;
	sprintf(name, "/stall-%s-%d", call, getpid());
	if (unlink(path) != 0) return;
	struct timespec left = {.tv_sec = STALL_SECONDS};
	while (nanosleep(&left, &left) != 0) {}
}

int close(int fd) {
	int before = errno;
	stall_if_asked(fd, "close");
	errno = before;
	return syscall(SYS_close, fd);
}

static int flushes;

static void *admit_flushes(void *unused) {
	for (;;) {
		struct seccomp_notif call = {0};
		if (ioctl(flushes, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
			if (errno == EINTR || errno == ENOENT) continue; // A signal has interrupted the caller, which tries again.
			return unused;
		}
		stall_if_asked(call.data.args[0], "fsync");
		struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
		ioctl(flushes, SECCOMP_IOCTL_NOTIF_SEND, &answer);
	}
}

// Go does not flush through libc, so the kernel holds each fsync until a thread of ours admits it.
// If the kernel refuses, no flush is slow, and the rank says so.
__attribute__((constructor)) static void hold_flushes(void) {
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	flushes = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
	if (flushes < 0) return;
	// The thread must not take the signals that are meant for Go.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	pthread_create(&thread, NULL, admit_flushes, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
