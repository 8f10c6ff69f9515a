// A library hears of MPI's end by an attribute of MPI_COMM_SELF, whose callback may still communicate. Our Finalize waits
// for all ranks before MPI_Finalize, so it runs those callbacks first: another rank may be waiting for their calls.
#include "interpose.h"

#include <pthread.h>

typedef struct attribute {
	struct attribute *earlier;
	int key;
} attribute;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static attribute *latest;

void mpiguard_note_self_attribute(int key, uintptr_t caller) {
	if (key == MPI_KEYVAL_INVALID) return;
	pthread_mutex_lock(&lock);
	attribute *a = latest;
	while (a && a->key != key) a = a->earlier;
	if (!a && !mpiguard_is_library_code((void *)caller) && (a = malloc(sizeof *a))) *a = (attribute){latest, key}, latest = a;
	pthread_mutex_unlock(&lock);
}

// Like MPI_Finalize, it deletes the latest first.
void mpiguard_delete_self_attributes(void) {
	for (;;) {
		pthread_mutex_lock(&lock);
		attribute *a = latest;
		if (a) latest = a->earlier;
		pthread_mutex_unlock(&lock);
		if (!a) return;
		void *value;
		int there = 0;
		if (OURS(PMPI_Comm_get_attr(MPI_COMM_SELF, a->key, &value, &there)) == MPI_SUCCESS && there) PMPI_Comm_delete_attr(MPI_COMM_SELF, a->key);
		free(a);
	}
}
