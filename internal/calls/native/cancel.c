// Keeps Open MPI's layer ob1 from cancelling a receive that another thread is matching with its message.
//
// The layer takes a matched receive off its list, lets go of the list's lock, and only then marks the receive as matched.
// A cancel in between succeeds, so the message is lost, or is written into a buffer that the caller has back.
// Every match is made in a callback from a transport. So those callbacks share a lock, which a cancel takes for itself.
#define _GNU_SOURCE
#include "ulfm.h"

#include <dlfcn.h>
#include <pthread.h>

// A callback has four arguments in Open MPI 4, and two in Open MPI 5. All are in integer registers.
typedef void callback(void *, void *, void *, void *);

// These are the places in the transports' table of the callbacks that can match a receive.
enum { SHORT = 0x41, RENDEZVOUS = 0x42, READ = 0x43, FIRST_ON_COMM = 0x4a };

static struct {
	callback *_Atomic function;
	void *data;
} *table;

// A send to self can nest callbacks, so the lock must prefer readers, as it does by default.
static pthread_rwlock_t matching = PTHREAD_RWLOCK_INITIALIZER;

// Locking fails if this thread is cancelling already.
#define GUARDED(place) \
	static callback *_Atomic library_##place; \
	static void guarded_##place(void *a, void *b, void *c, void *d) { \
		int locked = pthread_rwlock_rdlock(&matching) == 0; \
		library_##place(a, b, c, d); \
		if (locked) pthread_rwlock_unlock(&matching); \
	}

GUARDED(SHORT)
GUARDED(RENDEZVOUS)
GUARDED(READ)
GUARDED(FIRST_ON_COMM)

static void replace(int place, callback *guarded, callback *_Atomic *library) {
	callback *found = table[place].function;
	if (!found || found == guarded) return; // It is empty if the job uses another layer.
	*library = found;
	table[place].function = guarded;
}

#define REPLACE(place) replace(place, guarded_##place, &library_##place)

static void replace_callbacks(void) { REPLACE(SHORT), REPLACE(RENDEZVOUS), REPLACE(READ), REPLACE(FIRST_ON_COMM); }

void mpiguard_guard_matches(void) {
	if (mpiguard_has(MPIGUARD_CANCELS_MATCHED)) table = dlsym(RTLD_DEFAULT, "mca_btl_base_active_message_trigger");
	if (table) replace_callbacks();
}

int mpiguard_cancel_between_matches(int (*library_cancel)(MPI_Request *), MPI_Request *request) {
	if (!table || !request || *request == MPI_REQUEST_NULL) return library_cancel(request); // An error's handler must not run under the lock.
	replace_callbacks(); // The library puts its own back if foreign code makes an intercommunicator.
	int held = mpiguard_hold_polls(), locked = pthread_rwlock_wrlock(&matching) == 0;
	int code = library_cancel(request);
	if (locked) pthread_rwlock_unlock(&matching);
	mpiguard_release_polls(held);
	return code;
}
