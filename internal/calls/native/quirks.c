// The cures that take a few lines of C each. quirks_table.go lists the faults.
#define _GNU_SOURCE
#include "loader.h"
#include "shim.h"

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

uint32_t mpiguard_quirks;

// Open MPI clips a short message to self without an error, unless it is sent
// synchronously. Longer ones take another path.
int mpiguard_hides_truncation(int64_t count, int type) {
	if (!mpiguard_has(MPIGUARD_CLIPS_TO_SELF) || count == 0 || count > 1024) return 0;
	int size;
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

// Open MPI's component libnbc has a function that frees a request together with its schedule and work space, which MPI_Request_free
// omits. It must get only libnbc's own requests, so the interposer tells when a call has made one.
int mpiguard_sees_schedules(void) { return mpiguard_overrides("NBC_Schedule_request") && dlsym(RTLD_DEFAULT, "NBC_Return_handle"); }

void mpiguard_free_with_schedule(MPI_Request request) {
	void (*return_handle)(MPI_Request) = dlsym(RTLD_DEFAULT, "NBC_Return_handle");
	return_handle(request);
}

static int owned_by(void *address, const char *library) { return strstr(mpiguard_file_of(address), library) != NULL; }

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

int mpiguard_skips_disconnects;

void __cxa_finalize(void *library);

// A library's exit handlers are filed under its __dso_handle, a word that holds its own address.
// Another such word does no harm, since no handler is filed under it.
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

// From 4.2 on, MPICH takes leave of the launcher in an exit handler, which Go skips. The launcher then kills the other ranks.
void mpiguard_run_library_exit_handlers(void) {
	Dl_info library;
	if (mpiguard_has(MPIGUARD_LEAVES_AT_EXIT) && dladdr(dlsym(RTLD_NEXT, "PMPI_Finalize"), &library)) dl_iterate_phdr(run_exit_handlers, library.dli_fbase);
}
