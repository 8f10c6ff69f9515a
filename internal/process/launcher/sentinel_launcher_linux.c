// What a sentinel does with Open MPI's launcher, if that is on its host: it writes to its log, stops it, and kills one that is stuck.
#include "sentinel.h"

#include <sys/ioctl.h>

static int launcher_is_alive(sentinel *s) {
	long state = stat_field(s->fd.launcher, "stat", STAT_STATE);
	return state > 0 && state != 'Z';
}

static void signal_launcher(sentinel *s, int sig) {
	enum { PIDFD_SEND_SIGNAL = 424 }; // Older headers lack it, and older kernels leave only the id.
	if (launcher_is_alive(s) && syscall(PIDFD_SEND_SIGNAL, s->fd.launcher, sig, 0, 0) < 0 && errno != ESRCH) syscall(SYS_kill, s->fd.launcher_pid, sig);
}

enum { PAUSE = 10 };

// Open MPI 5's launcher may be gone before it has read a failed rank's output, so the line goes straight to
// its log. Where the launcher would write over it there, that is left for when it has not taken the line.
void mpiguard_say(sentinel *s, const text *t) {
	if (s->fd.log >= 0 && !s->fd.overwritten) return put(s->fd.log, t);
	int unread = t->length;
	put(STDERR_FILENO, t);
	if (s->fd.log < 0) return;
	for (int left = s->plan->deadlines.drain; left > 0 && unread && launcher_is_alive(s); left -= PAUSE) {
		mpiguard_sleep(PAUSE);
		syscall(SYS_ioctl, STDERR_FILENO, FIONREAD, &unread);
	}
	if (unread) put(s->fd.log, t);
}

static void await_launcher(sentinel *s, int milliseconds) {
	for (; milliseconds > 0 && launcher_is_alive(s); milliseconds -= PAUSE) mpiguard_sleep(PAUSE);
}

// Open MPI's launcher can deadlock as it ends a job.
void mpiguard_kill_launcher_if_stuck(sentinel *s) {
	release_launcher(s);
	await_launcher(s, s->plan->deadlines.stuck_launcher);
	signal_launcher(s, SIGKILL);
}

void mpiguard_stop_launcher(sentinel *s) {
	signal_launcher(s, SIGTERM);
	await_launcher(s, s->plan->deadlines.unwind);
	mpiguard_kill_launcher_if_stuck(s);
}

// Tells whether the launcher has children, and all have ended. One that works would have collected them.
static int has_only_zombies(sentinel *s) {
	text path = {0};
	add(&path, "task/#/children", (long[]){s->fd.launcher_pid});
	int list = open_at(s->fd.launcher, path.data, O_RDONLY), children = 0, zombies = 0;
	char digit;
	for (long pid = 0; zombies == children && syscall(SYS_read, list, &digit, 1L) == 1;) {
		if (digit != ' ') {
			pid = 10 * pid + digit - '0';
			continue;
		}
		text stat = {0};
		add(&stat, "/proc/#/stat", &pid);
		children++;
		zombies += stat_field(AT_FDCWD, stat.data, STAT_STATE) == 'Z';
		pid = 0;
	}
	close_fd(list);
	return zombies > 0 && zombies == children;
}

// Open MPI's launcher can deadlock if it has killed a rank that was connecting to it. We do not know that the job
// is lost, since a program may have no need of MPI, so the launcher must be seen to be stuck, and twice.
void mpiguard_kill_launcher_if_deadlocked(sentinel *s) {
	become_helper(s);
	await_launcher(s, s->plan->deadlines.abort);
	if (!has_only_zombies(s)) return;
	await_launcher(s, s->plan->deadlines.stuck_launcher);
	if (has_only_zombies(s)) signal_launcher(s, SIGKILL);
}
