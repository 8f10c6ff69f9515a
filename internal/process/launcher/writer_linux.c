// The writer does all that a rank needs done in the report folder.
//
// A thread that waits for a stalled file server may keep its process from exiting, and a launcher waits for that. The
// writer is a process that nobody waits for: it holds none of the launcher's descriptors. The sentinel forks it at the first order.
#include "bare.h"

#include <sys/param.h>

enum { PAGE = 4096, PAGES = MPIGUARD_RECORD / PAGE, WORDS = PAGE / sizeof(uint64_t) };
// The last word of the file's first record says when a writer of this host has last flushed it. No copy goes there.
enum { FLUSHED_AT = MPIGUARD_RECORD - sizeof(int64_t) };

typedef struct {
	mpiguard_plan *plan;
	int orders, file;
	// start is where the rank's record lies in the file, and sums has a checksum of each page as it was last written.
	int64_t start, flush_due;
	uint64_t sums[PAGES];
} writer;

static int64_t now_in_milliseconds(void) {
	struct timespec now;
	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

// The functions that can fail return 0 or an errno. A write that is cut short has run out of room.
static int outcome_of(long written, long wanted) { return written < 0 ? errno : written < wanted ? ENOSPC : 0; }

static int open_in_new_folders(char *path, int flags) {
	int fd = open_at(AT_FDCWD, path, flags | O_CREAT);
	if (fd >= 0 || errno != ENOENT) return fd;
	for (char *at = path + 1; *at; at++) {
		if (*at != '/') continue;
		*at = 0;
		int failed = syscall(SYS_mkdirat, AT_FDCWD, path, 0777) < 0 && (errno == EACCES || errno == EROFS || errno == ENOSPC || errno == EDQUOT);
		int cause = errno;
		failed = failed && syscall(SYS_faccessat, AT_FDCWD, path, F_OK) < 0;
		*at = '/';
		if (failed) return errno = cause, -1;
	}
	return open_at(AT_FDCWD, path, flags | O_CREAT);
}

// Each step is reversible, so a change of one word always shows. Four sums run side by side for speed.
static uint64_t checksum(const uint64_t *page) {
	const uint64_t odd = 0x9e3779b97f4a7c15;
	uint64_t sums[4] = {0};
	for (int i = 0; i < WORDS; i++) {
		uint64_t mixed = (sums[i % 4] ^ page[i]) * odd;
		sums[i % 4] = mixed ^ mixed >> 29;
	}
	return ((sums[0] * odd + sums[1]) * odd + sums[2]) * odd + sums[3];
}

// The host's writers look at different moments whether a flush is due, and the first one before all others.
static int64_t next_flush(writer *w, int64_t last) {
	mpiguard_deadlines *deadlines = &w->plan->deadlines;
	return last + deadlines->flush + (w->start ? 2 + w->start / MPIGUARD_RECORD % 32 : 0) * deadlines->copy;
}

// Appends the whole record in one write. That needs no lock, and takes the room on the disk now.
static int open_record(writer *w, char *path) {
	int file = open_in_new_folders(path, O_WRONLY | O_APPEND);
	if (file < 0) return errno;
	for (int i = 0; i < PAGES; i++) w->sums[i] = 0; // This is the sum of a page of zeros, so all others are copied once more.
	int failure = outcome_of(syscall(SYS_write, file, w->plan->record, (long)MPIGUARD_RECORD), MPIGUARD_RECORD);
	w->start = syscall(SYS_lseek, file, 0L, SEEK_CUR) - MPIGUARD_RECORD;
	if (!failure && w->start % MPIGUARD_RECORD) failure = ENOSPC; // Another rank's write was cut short.
	// The copies need a descriptor of their own, since a server may go on appending when the flag has been cleared.
	if (!failure && (w->file = open_at(AT_FDCWD, path, O_RDWR)) < 0) failure = errno;
	close_fd(file);
	// All ranks open the file at once, and would all find that it has never been flushed.
	w->flush_due = w->start ? next_flush(w, now_in_milliseconds()) : 0;
	return failure;
}

// The header's page goes last, so a reader that sees how the rank has ended also has the rest.
static int copy_changed_pages(writer *w) {
	uint64_t first = 0;
	if (syscall(SYS_pread64, w->file, &first, sizeof first, w->start) < 0) return errno;
	if (first != w->plan->record[0]) return ENODATA;
	for (int i = PAGES - 1; i >= 0; i--) {
		uint64_t *page = w->plan->record + i * WORDS, sum = checksum(page);
		if (sum == w->sums[i]) continue;
		long length = MIN(PAGE, FLUSHED_AT - i * PAGE);
		int failure = outcome_of(syscall(SYS_pwrite64, w->file, page, length, w->start + i * PAGE), length);
		if (failure) return failure;
		w->sums[i] = sum;
	}
	return 0;
}

// Whichever writer first finds a flush due makes it for the whole host, so no rank's death ends them.
static void flush_if_due(writer *w) {
	mpiguard_deadlines *deadlines = &w->plan->deadlines;
	int64_t now = now_in_milliseconds(), flushed = 0;
	if (now < w->flush_due) return;
	syscall(SYS_pread64, w->file, &flushed, sizeof flushed, (int64_t)FLUSHED_AT);
	if (flushed <= 0 || flushed > now || now - flushed >= deadlines->flush) {
		flushed = now;
		syscall(SYS_pwrite64, w->file, &flushed, sizeof flushed, (int64_t)FLUSHED_AT);
		syscall(SYS_sync_file_range, w->file, 0L, 0L, SYNC_FILE_RANGE_WRITE); // A sync that waits would hold up the copies.
	}
	w->flush_due = next_flush(w, flushed);
}

static int close_file(int file) { return syscall(SYS_close, file) < 0 ? errno : 0; }

static int copy_record(writer *w, int is_last) {
	if (w->file < 0) return 0;
	int failure = copy_changed_pages(w);
	if (failure || is_last) {
		int closing = close_file(w->file); // On a network file system, this sends what is left.
		failure = failure ? failure : closing;
		w->file = -1;
	} else {
		flush_if_due(w);
	}
	if (failure) w->plan->record_failure = failure;
	return failure;
}

static int receive(writer *w, void *into, long length) {
	return !length || syscall(SYS_recvfrom, w->orders, into, length, MSG_WAITALL, NULL, NULL) == length;
}

// It takes all the data even if the file fails, since the next order follows them.
static int create_file(writer *w, char *path, int64_t left) {
	int file = open_in_new_folders(path, O_WRONLY | O_EXCL), failure = file < 0 ? errno : 0;
	for (char piece[PAGE]; left > 0 && receive(w, piece, MIN(left, PAGE)); left -= PAGE)
		if (!failure) failure = outcome_of(syscall(SYS_write, file, piece, MIN(left, PAGE)), MIN(left, PAGE));
	int closing = file < 0 ? 0 : close_file(file);
	return failure ? failure : closing;
}

// Tells whether there was an order. Go has checked that its paths fit.
static int serve(writer *w) {
	mpiguard_order order;
	char path[MPIGUARD_PATH] = {0}, target[MPIGUARD_PATH] = {0};
	if (!receive(w, &order, sizeof order) || !receive(w, path, order.path_length)) return 0;
	int32_t failure = 0;
	switch (order.kind) {
	case MPIGUARD_CREATE_FILE: failure = create_file(w, path, order.data_length); break;
	case MPIGUARD_CREATE_LINK: failure = receive(w, target, order.data_length) && syscall(SYS_symlinkat, target, AT_FDCWD, path) < 0 ? errno : 0; break;
	case MPIGUARD_OPEN_RECORD: w->plan->record_failure = failure = open_record(w, path); break;
	case MPIGUARD_CLOSE_RECORD: failure = copy_record(w, 1); break;
	}
	syscall(SYS_sendto, w->orders, &failure, sizeof failure, MSG_NOSIGNAL, NULL, 0);
	return 1;
}

void mpiguard_run_writer(mpiguard_plan *plan, mpiguard_descriptors fd) {
	writer w = {plan, fd.orders, -1};
	// The pipe's data are the sentinel's, so this only waits for its end.
	struct pollfd news[] = {{fd.orders, POLLIN}, {fd.life, 0}, {fd.pidfd, POLLIN}};
	for (int over = 0; !over; plan->writer_rounds++) {
		if (poll_for(news, 3, w.file < 0 ? -1 : plan->deadlines.copy) > 0) over = !news[0].revents || !serve(&w);
		copy_record(&w, over);
	}
}
