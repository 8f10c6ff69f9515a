// The sentinel reports a rank that ends without Finalize, which Go gives no way to notice from within.
//
// It is a fork of the rank, so it needs no file to run and repeats none of the program's initializers. It then
// discards the rank's memory, and with it the state of libc. So this file calls the kernel only, through syscall.
#include "sentinel.h"

#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

void mpiguard_sleep(int milliseconds) {
	struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
	while (syscall(SYS_nanosleep, &left, &left) < 0 && errno == EINTR) continue;
}

static void add_time(text *t, int utc_offset) {
	struct timespec now;
	syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
	long seconds = now.tv_sec + utc_offset, day = seconds / 86400, year = 1970, month = 1, away = MAX(utc_offset, -utc_offset) / 60;
	for (;;) {
		long length = month == 2 ? 28 + __isleap(year) : 30 + (month + month / 8) % 2;
		if (day < length) break;
		day -= length;
		year += month / 12;
		month = month % 12 + 1;
	}
	add(t, "#-@-@T@:@:@", (long[]){year, month, day + 1, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60});
	add(t, utc_offset < 0 ? "-@:@" : "+@:@", (long[]){away / 60, away % 60});
}

// Gives the rank's wait status, or -1. From Linux 6.15 on, a pidfd knows it even after the launcher has collected it.
static int wait_status(sentinel *s) {
	long status = stat_field(s->fd.rank, "stat", STAT_WAIT_STATUS);
	enum { INFO_EXIT = 1 << 3 };
	struct {
		uint64_t mask, cgroup;
		uint32_t ids[11];
		int32_t status;
	} info = {INFO_EXIT};
	if (status < 0 && syscall(SYS_ioctl, s->fd.pidfd, _IOWR(0xFF, 11, info), &info) == 0 && info.mask & INFO_EXIT) return info.status;
	return status;
}

// The launcher has not returned yet, so whatever reads the folder next finds it complete.
static void await_helpers(sentinel *s) {
	close_fd(s->helpers[1]);
	poll_for(&(struct pollfd){s->helpers[0], POLLIN}, 1, s->plan->deadlines.drain);
}

static void add_to_list(sentinel *s, const char *path, int status, int end) {
	text t = {0};
	add(&t, "# # #\n", (long[]){s->plan->rank, status, end});
	int fd = open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND);
	put(fd, &t);
	close_fd(fd);
}

// The order of the lines matters, so the process that is running already writes this one, and its child goes on as the sentinel.
static void list_end(sentinel *s, int status, int end) {
	int early = s->plan->stage == MPIGUARD_STARTING && s->plan->early_list[0];
	if (s->listed || (!s->plan->list[0] && !early)) return;
	s->listed = 1;
	long child = fork_bare();
	if (child == 0) return;
	if (child > 0) become_helper(s);
	add_to_list(s, s->plan->list, status, end);
	if (early) add_to_list(s, s->plan->early_list, status, end);
	if (child > 0) quit(0);
}

// Under ULFM a death may be repaired, so the sentinel leaves the decision to the live ranks while there are any.
static void end_under_ulfm(sentinel *s, text *line) {
	mpiguard_plan *plan = s->plan;
	if (plan->status) return mpiguard_kill_launcher_if_stuck(s);
	int deaths = open_at(AT_FDCWD, plan->deaths, O_WRONLY | O_CREAT | O_APPEND);
	int last = syscall(SYS_write, deaths, "\n", 1L) == 1 && syscall(SYS_lseek, deaths, 0L, SEEK_CUR) >= plan->size;
	int job_is_lost = last || plan->stage == MPIGUARD_STARTING;
	add(line, last && plan->stage == MPIGUARD_RUNNING ? ", as every rank has\n" : "\n", NULL);
	if (job_is_lost || !plan->dying) mpiguard_say(s, line);
	// The launcher waits for our output's end. That gives the other ranks time to speak, and keeps it from returning 0 before it has seen the signal.
	mpiguard_sleep(plan->deadlines.news);
	if (job_is_lost) mpiguard_stop_launcher(s);
}

static int lock_range(int fd, int command, short type, int64_t start, int64_t length) {
	struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
	return syscall(SYS_fcntl, fd, command, &range) == 0 && range.l_type != F_UNLCK;
}

// Without -K, srun lets the other ranks wait. Of all the step's sentinels one calls scancel. They agree through
// advisory locks on the program's file, which leave nothing behind: one byte says "done", and one follows for each rank.
static void cancel_step(sentinel *s) {
	mpiguard_plan *plan = s->plan;
	release_launcher(s);
	int program = open_at(AT_FDCWD, "/proc/self/exe", O_RDONLY);
	int64_t done = plan->step_locks;
	lock_range(program, F_SETLK, F_RDLCK, done + 1 + plan->rank, 1);
	for (int waits = 1; waits;) {
		mpiguard_sleep(plan->deadlines.drain);
		waits = plan->rank > 0 && lock_range(program, F_GETLK, F_WRLCK, done + 1, plan->rank);
		if (lock_range(program, F_GETLK, F_WRLCK, done, 1)) return;
	}
	lock_range(program, F_SETLK, F_RDLCK, done, 1);
	char *arguments[] = {plan->scancel, "--signal=KILL", plan->step, NULL}, *variables[MPIGUARD_SCANCEL_VARIABLES + 1] = {0};
	for (int i = 0; i < MPIGUARD_SCANCEL_VARIABLES && plan->scancel_variables[i][0]; i++) variables[i] = plan->scancel_variables[i];
	if (fork_bare() == 0) quit(syscall(SYS_execve, plan->scancel, arguments, variables));
	syscall(SYS_wait4, -1, NULL, 0, NULL);
	mpiguard_sleep(plan->deadlines.abort); // The sentinels of the ranks that scancel kills must find the lock.
}

// Lists the rank's end for the flight recorder, prints a line unless the rank has given a report, and has the launcher end the job.
static void report_end_of_rank(sentinel *s) {
	mpiguard_plan *plan = s->plan;
	int raw = wait_status(s), killed = raw > 0 && WIFSIGNALED(raw), status = raw < 0 ? 0 : killed ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
	if (plan->stage == MPIGUARD_FINISHED) {
		if (status) list_end(s, status, killed ? MPIGUARD_KILLED_LATER : MPIGUARD_EXITED_LATER);
		return await_helpers(s);
	}
	// One that succeeds may have had no need of MPI, and every launcher notices a kill.
	if (plan->stage == MPIGUARD_LOADED && (!plan->line[0] || !status || killed)) return;
	// MPICH's launcher makes up a status, and under ULFM the launcher gives none.
	int unknown = s->fd.pmi >= 0 || plan->tolerant ? MPIGUARD_VANISHED : MPIGUARD_COLLECTED;
	int end = plan->end ? plan->end : raw < 0 ? unknown : killed ? MPIGUARD_VANISHED : MPIGUARD_EXITED;
	list_end(s, plan->end ? plan->status : status, end);

	text line = {0};
	add(&line, plan->line, NULL);
	if (plan->tolerant) {
		await_helpers(s);
		return end_under_ulfm(s, &line);
	}
	if (!plan->status) {
		if (status) add(&line, killed ? ", killed by signal #" : ", with status #", (long[]){killed ? status - 128 : status});
		// Unless Slurm tracks processes by control group, a sentinel outlives a step that Slurm kills.
		if (plan->step[0] && status == 128 + SIGKILL) add(&line, " (by Slurm, if another rank has aborted)", NULL);
		add(&line, "\nmpiguard: that was at ", NULL);
		add_time(&line, plan->utc_offset);
		add(&line, "\n", NULL);
		mpiguard_say(s, &line);
	}
	await_helpers(s);
	if (s->fd.pmi >= 0 && !plan->guest) {
		text command = {0};
		add(&command, "cmd=abort exitcode=#\n", (long[]){!plan->end && status ? status : MAX(plan->status, 1)});
		mpiguard_sleep(plan->deadlines.forward);
		put(s->fd.pmi, &command);
	}
	if (plan->step[0]) cancel_step(s);
}

// Discards the memory from start to end, except near the addresses in kept.
static void discard(uintptr_t start, uintptr_t end, const uintptr_t *kept) {
	enum { NEAR = 64 << 10 };
	if (start >= end) return;
	if (!*kept) return (void)syscall(SYS_madvise, start, end - start, MADV_DONTNEED);
	discard(start, MIN(end, (*kept & -NEAR) - NEAR), kept + 1);
	discard(MAX(start, (*kept & -NEAR) + 2 * NEAR), end, kept + 1);
}

// A fork would keep an old copy of each page that the rank changes. Only this thread's stack and variables are needed.
static void discard_heaps(void) {
	char chunk[4096], line[128];
	uintptr_t kept[] = {(uintptr_t)chunk, (uintptr_t)&errno, (uintptr_t)pthread_self(), 0};
	int maps = open_at(AT_FDCWD, "/proc/self/maps", O_RDONLY);
	for (long length, used = 0; (length = syscall(SYS_read, maps, chunk, sizeof chunk)) > 0;) {
		for (char *c = chunk; c < chunk + length; c++) {
			if (used < (long)sizeof line - 1) line[used++] = *c;
			if (*c != '\n') continue;
			line[used] = 0;
			used = 0;
			uintptr_t bounds[2] = {0};
			char *at = line;
			for (int i = 0; i < 2; i++, at++)
				for (; *at != '-' && *at != ' '; at++) bounds[i] = 16 * bounds[i] + (*at <= '9' ? *at - '0' : *at - 'a' + 10);
			static const char anonymous[] = "rw-p 00000000 00:00 0 ";
			int same = 0;
			while (anonymous[same] && at[same] == anonymous[same]) same++;
			if (!anonymous[same]) discard(bounds[0], bounds[1], kept);
		}
	}
	close_fd(maps);
}

// Debuggers and scripts find ranks by their names, arguments and environments.
static void rename_self(const char *name) {
	long start = stat_field(AT_FDCWD, "/proc/self/stat", STAT_ARGUMENTS), end = stat_field(AT_FDCWD, "/proc/self/stat", STAT_ENVIRONMENT_END);
	syscall(SYS_prctl, PR_SET_NAME, name);
	for (long at = start; start > 0 && at < end; at++) *(volatile char *)at = *name ? *name++ : 0;
}

// If the fork fails, the rank finds the socket closed.
static void start_writer(sentinel *s) {
	if (fork_bare() == 0) {
		become_helper(s);
		rename_self("mpiguard-writer");
		mpiguard_run_writer(s->plan, s->fd);
		quit(0);
	}
	close_fd(s->fd.orders);
}

// This is the sentinel's life. It starts the writer when the first order comes, and waits for the rank's end.
static void run(sentinel s) {
	// The output stays open: MPICH's launcher wakes at its end, and would collect the rank's status first.
	for (int fd = 0; fd < s.fd.limit; fd++) {
		int needed = fd == STDOUT_FILENO || fd == STDERR_FILENO || fd == s.fd.life || fd == s.fd.rank || fd == s.fd.pidfd || fd == s.fd.orders;
		if (!needed && fd != s.fd.pmi && fd != s.fd.launcher && fd != s.fd.log) close_fd(fd);
	}
	syscall(SYS_chdir, "/");
	// In the rank's process group, it is killed with the rank when the job aborts. Under ULFM that would be too early.
	if (s.plan->tolerant) syscall(SYS_setpgid, 0, 0);
	discard_heaps();
	rename_self("mpiguard-sentinel");
	syscall(SYS_pipe2, s.helpers, O_CLOEXEC);
	// The pipe ends sooner, but a fork made by C code may hold it open.
	struct pollfd ends[] = {{s.fd.life, POLLIN}, {s.fd.pidfd, POLLIN}, {s.fd.orders, POLLIN}};
	for (char news;;) {
		if (poll_for(ends, 3, -1) < 0) continue;
		if (ends[2].revents) {
			if (syscall(SYS_recvfrom, s.fd.orders, &news, 1L, MSG_PEEK, NULL, NULL) > 0) start_writer(&s);
			ends[2].fd = -1;
			continue;
		}
		if (!ends[0].revents || syscall(SYS_read, s.fd.life, &news, 1L) <= 0) break;
		list_end(&s, 2, s.plan->end);
	}
	if (s.plan->stage != MPIGUARD_IDLE) report_end_of_rank(&s);
	int before_running = s.plan->stage == MPIGUARD_LOADED || s.plan->stage == MPIGUARD_STARTING;
	if (before_running && s.fd.launcher >= 0 && wait_status(&s) != 0) mpiguard_kill_launcher_if_deadlocked(&s);
}

// Returns 0 or an errno. The sentinel is a grandchild, so the program never meets it among its own children.
int mpiguard_start_sentinel(mpiguard_descriptors fds) {
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before); // The sentinel keeps them blocked for good.
	long child = fork_bare();
	if (child == 0) {
		long grandchild = fork_bare();
		if (grandchild == 0) run((sentinel){mpiguard_the_plan, fds, {-1, -1}});
		quit(grandchild < 0 ? errno : 0);
	}
	int failure = child < 0 ? errno : 0, status = 0;
	if (child > 0) waitpid(child, &status, 0);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return failure ? failure : WEXITSTATUS(status);
}
