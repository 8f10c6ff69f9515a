// Keeps a blocking collective of Open MPI 5.0 from leaving a receive behind under ULFM.
//
// When one message of a collective fails, the library frees the requests of the others without waiting for them, and then
// its work space. A long message that has begun to arrive goes on into freed memory, or into a buffer that the caller has back.
// The code that does so is inline, so no override can reach it. Instead, each such receive gets a free function that ends it first.
//
// The places of the functions are found by their neighbours' addresses, so no build's layout is assumed beyond their order.
#define _GNU_SOURCE
#include "ulfm.h"

#if MPIGUARD_ULFM

#include <dlfcn.h>

// The tags of the blocking collectives. The nonblocking ones wait for all their messages.
enum { FIRST_TAG = -26, LAST_TAG = -7 };

// A request and the table mca_pml both have at least so many words.
enum { WORDS = 20 };

// These members follow each other in a request.
typedef struct {
	void *start;
	int (*free)(MPI_Request *);
	int (*cancel)(MPI_Request, int complete);
} methods;

typedef int receive(void *, size_t, MPI_Datatype, int source, int tag, MPI_Comm, MPI_Request *);

static receive *library_irecv, *library_irecv_init;
static int (*library_wait)(MPI_Request *, MPI_Status *);
static int (*_Atomic library_free)(MPI_Request *);
static void *library_start;

static void **find_word(void *object, void *value) {
	for (void **word = object; word < (void **)object + WORDS; word++)
		if (*word == value) return word;
	return NULL;
}

static int end_and_free(MPI_Request *request) {
	methods *m = (methods *)find_word(*request, library_start);
	m->free = library_free; // The library reuses the request for other receives.
	int held = mpiguard_hold_polls();
	m->cancel(*request, 1); // That does nothing once the message has begun to arrive.
	mpiguard_release_polls(held);
	library_wait(request, MPI_STATUS_IGNORE);
	return *request == MPI_REQUEST_NULL ? MPI_SUCCESS : library_free(request); // The wait frees neither a failed nor a persistent one.
}

static int replace_free(int code, int tag, MPI_Request *request) {
	methods *m = code == MPI_SUCCESS && tag >= FIRST_TAG && tag <= LAST_TAG ? (methods *)find_word(*request, library_start) : NULL;
	if (m && m->free != end_and_free) {
		library_free = m->free;
		m->free = end_and_free;
	}
	return code;
}

static int irecv(void *buf, size_t count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request *request) {
	return replace_free(library_irecv(buf, count, type, source, tag, comm, request), tag, request);
}

// The linear Alltoall and Alltoallv use persistent requests.
static int irecv_init(void *buf, size_t count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request *request) {
	return replace_free(library_irecv_init(buf, count, type, source, tag, comm, request), tag, request);
}

static int replace_entry(void *table, receive *old, receive *new) {
	void **entry = find_word(table, old);
	if (entry) *entry = new;
	return find_word(table, new) != NULL;
}

int mpiguard_end_receives_of_collectives(void) {
	void *table = dlsym(RTLD_DEFAULT, "mca_pml");
	library_irecv = dlsym(RTLD_DEFAULT, "mca_pml_ob1_irecv");
	library_irecv_init = dlsym(RTLD_DEFAULT, "mca_pml_ob1_irecv_init");
	library_start = dlsym(RTLD_DEFAULT, "mca_pml_ob1_start");
	library_wait = dlsym(RTLD_DEFAULT, "ompi_request_default_wait");
	if (!table || !library_irecv || !library_irecv_init || !library_start || !library_wait) return 0;
	return replace_entry(table, library_irecv, irecv) && replace_entry(table, library_irecv_init, irecv_init);
}

#else

int mpiguard_end_receives_of_collectives(void) { return 0; }

#endif
