// What the files of the sentinel share. They call the kernel only, as sentinel_linux.c explains.
#pragma once
#include "bare.h"

typedef struct {
	mpiguard_plan *plan;
	mpiguard_descriptors fd;
	// helpers is a pipe whose second end is held by each process that works in the report folder.
	int helpers[2];
	int listed; // says that the rank's end has its line
} sentinel;

typedef struct {
	char data[sizeof((mpiguard_plan *)0)->line + 256];
	int length;
} text;

// Appends format, in which each # stands for the next number, and each @ for one of two digits.
static inline void add(text *t, const char *format, const long *numbers) {
	for (; *format && t->length < (int)sizeof t->data - 24; format++) {
		if (!numbers || (*format != '#' && *format != '@')) {
			t->data[t->length++] = *format;
			continue;
		}
		long n = *numbers++, power = *format == '@' ? 10 : 1;
		while (n / power >= 10) power *= 10;
		for (; power; power /= 10) t->data[t->length++] = '0' + n / power % 10;
	}
}

static inline void put(int fd, const text *t) { syscall(SYS_write, fd, t->data, (long)t->length); }

enum { STAT_STATE = 3, STAT_ARGUMENTS = 48, STAT_ENVIRONMENT_END = 51, STAT_WAIT_STATUS = 52 };

// Reads a field of a process's stat file: a number, or else its letter. It gives -1 once the process is collected.
static inline long stat_field(int folder, const char *path, int field) {
	char line[2048];
	int fd = open_at(folder, path, O_RDONLY);
	long length = syscall(SYS_read, fd, line, sizeof line - 1), value = 0;
	close_fd(fd);
	if (length <= 0) return -1;
	line[length] = 0;
	char *at = line + length;
	while (at > line && *at != ')') at--; // The name, which is field 2, may hold anything.
	for (int n = 2; *at && n < field; at++) n += *at == ' ';
	if (field == STAT_STATE) return *at;
	for (; *at >= '0' && *at <= '9'; at++) value = 10 * value + *at - '0';
	return value;
}

// A launcher waits for the end of these, so they are closed before any long wait.
static inline void release_launcher(sentinel *s) {
	for (int i = 0, fds[] = {STDOUT_FILENO, STDERR_FILENO, s->fd.pmi, s->fd.log}; i < 4; i++) close_fd(fds[i]);
}

// Nobody waits for a helper, which a stalled folder may hold for good. In a group of its own, it outlives the launcher's kill.
static inline void become_helper(sentinel *s) {
	syscall(SYS_setpgid, 0, 0);
	release_launcher(s);
}

// These are in sentinel_launcher_linux.c.
void mpiguard_say(sentinel *, const text *);
void mpiguard_stop_launcher(sentinel *);
void mpiguard_kill_launcher_if_stuck(sentinel *);
void mpiguard_kill_launcher_if_deadlocked(sentinel *);
