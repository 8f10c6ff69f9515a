#define _GNU_SOURCE
#include "object.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// Open MPI clips a short message to self without an error, unless it is sent
// synchronously. Longer ones take another path.
int mpiguard_hides_truncation(MPI_Comm comm, int dest, int64_t count, int type) {
	if (!MPIGUARD_OPEN_MPI || count == 0 || count > 1024) return 0;
	int rank, size;
	MPI_Comm_rank(comm, &rank);
	if (rank != dest) return 0;
	MPI_Type_size(mpiguard_type(type), &size);
	return count * size <= 1024;
}

struct copy {
	struct copy *next;
	MPI_Request request;
	char data[];
};

static pthread_mutex_t copies_lock = PTHREAD_MUTEX_INITIALIZER;
static struct copy *oldest, **newest = &oldest;

static void keep_copy(struct copy *copy) {
	copy->next = NULL;
	*newest = copy;
	newest = &copy->next;
}

// Sends a copy synchronously, so that the caller still need not wait for the receive.
int mpiguard_send_copy(MPI_Comm comm, const char *buf, int count, int type, int dest, int tag) {
	int size;
	MPI_Type_size(mpiguard_type(type), &size);
	struct copy *copy = malloc(sizeof *copy + count * size);
	if (!copy) return MPI_ERR_NO_MEM;
	memcpy(copy->data, buf, count * size);
	int code = OURS(MPI_Issend(copy->data, count, mpiguard_type(type), dest, tag, comm, &copy->request));
	if (code != MPI_SUCCESS) {
		free(copy);
		return code;
	}
	pthread_mutex_lock(&copies_lock);
	keep_copy(copy);
	// Testing two for each one added keeps the list within twice the undelivered ones.
	for (int i = 0; i < 2 && oldest; i++) {
		copy = oldest;
		if (!(oldest = copy->next)) newest = &oldest;
		int done = 0;
		OURS(MPI_Test(&copy->request, &done, MPI_STATUS_IGNORE));
		if (done) free(copy);
		else keep_copy(copy);
	}
	pthread_mutex_unlock(&copies_lock);
	return MPI_SUCCESS;
}

// MPICH holds its lock while a handler runs, and MPI_Abort then asserts. A plain
// exit gives the job a random status, so tell the launcher as MPI_Abort would.
// It tells whether it has.
int mpiguard_abort_under_lock(int status) {
	if (MPIGUARD_OPEN_MPI) return 0;
	const char *fd = getenv("PMI_FD");
	if (!fd) _exit(status);
	dprintf(atoi(fd), "cmd=abort exitcode=%d\n", status);
	return 1;
}

static int owned_by(void *address, const char *library) {
	Dl_info info;
	return dladdr(address, &info) && info.dli_fname && strstr(info.dli_fname, library);
}

int mpiguard_is_library_code(void *address) {
	return owned_by(address, "/libmpi") || owned_by(address, "/libopen-pal") || owned_by(address, "/libucs");
}

// UCX takes SIGHUP and the crash signals as it is loaded. That undoes nohup, and
// makes Go pass a crash in C to it instead of printing its stacks.
void mpiguard_evict_ucx_handlers(void) {
	void (*disable)(int) = (void (*)(int))dlsym(RTLD_DEFAULT, "ucs_debug_disable_signal");
	for (int sig = 1; disable && sig < 32; sig++) {
		struct sigaction action;
		if (sigaction(sig, NULL, &action) == 0 && owned_by((void *)action.sa_handler, "/libucs")) disable(sig);
	}
}

static int needs_no_farewell;

void mpiguard_skip_farewells(void) { needs_no_farewell = 1; }

#if MPIGUARD_MPICH == 4
// MPI_Finalize closes each connection through this, and waits for the peer's
// answer. UCX also closes them, without waiting, when its worker is destroyed.
__attribute__((weak)) void *ucp_disconnect_nb(void *endpoint) {
	void *(*next)(void *) = (void *(*)(void *))dlsym(RTLD_NEXT, "ucp_disconnect_nb");
	return needs_no_farewell || !next ? NULL : next(endpoint);
}
#endif

#if MPIGUARD_MPICH
void __cxa_finalize(void *library);

// A library's exit handlers are filed under its __dso_handle, a word that holds its own address.
static int run_exit_handlers(struct dl_phdr_info *library, size_t size, void *base) {
	if (library->dlpi_addr != (uintptr_t)base) return 0;
	for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
		void **word = (void **)(library->dlpi_addr + (segment->p_vaddr & -sizeof *word));
		for (void **end = word + segment->p_filesz / sizeof *word; word < end; word++)
			if (*word == word) __cxa_finalize(word);
	}
	return 1;
}

// MPICH stops locking as MPI_Finalize begins, so our threads must have ended by then.
// MPICH 5 also takes leave of the launcher in an exit handler, which Go skips. The
// launcher then kills the other ranks. This wrapper also serves other Go packages.
__attribute__((weak)) int MPI_Finalize(void) {
	mpiguard_announce_finalize();
	int (*next)(void) = (int (*)(void))dlsym(RTLD_NEXT, "MPI_Finalize");
	int code = next ? next() : PMPI_Finalize();
	Dl_info library;
	if (MPIGUARD_MPICH >= 5 && next && dladdr(dlsym(RTLD_NEXT, "PMPI_Finalize"), &library))
		dl_iterate_phdr(run_exit_handlers, library.dli_fbase);
	return code;
}
#endif
