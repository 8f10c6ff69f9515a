//go:build !nointerpose

// Any call of ours can drive a reduction that foreign code has started, and its
// operation may be written in Go. The busiest calls promise cgo not to call back,
// which lets buffers stay on the stack. So inside our calls, such an operation
// runs on a thread of its own, where Go may be entered.
#define _GNU_SOURCE
#include "../native/shim.h"

#include <dlfcn.h>
#include <pthread.h>

// The count is an int, or in the large form an MPI_Count.
typedef void operation(void *in, void *inout, void *count, MPI_Datatype *type);

typedef struct {
	operation *run;
	void *in, *inout, *count;
	MPI_Datatype *type;
} application;

static void *apply(void *given) {
	application *a = given;
	a->run(a->in, a->inout, a->count, a->type);
	return NULL;
}

static void apply_safely(application a) {
	pthread_t thread;
	if (mpiguard_thread.ours && pthread_create(&thread, NULL, apply, &a) == 0) pthread_join(thread, NULL);
	else apply(&a);
}

// MPI passes no state to an operation, so each needs a function of its own.
#define EIGHT(each, row) each(row, 0) each(row, 1) each(row, 2) each(row, 3) each(row, 4) each(row, 5) each(row, 6) each(row, 7)
#define ALL(each) EIGHT(each, 0) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4) EIGHT(each, 5) EIGHT(each, 6) EIGHT(each, 7)
#define DEFINE(row, column) \
	static void stand_in_##row##column(void *in, void *inout, void *count, MPI_Datatype *type) { \
		apply_safely((application){theirs[8 * row + column], in, inout, count, type}); \
	}
#define LIST(row, column) stand_in_##row##column,

enum { STAND_INS = 64 };
static operation *theirs[STAND_INS];
ALL(DEFINE)
static operation *const stand_ins[] = {ALL(LIST)};

static int create(const char *name, operation *function, int commutes, MPI_Op *op) {
	for (int i = 0; function && i < STAND_INS; i++) {
		operation *taken = NULL;
		if (__atomic_compare_exchange_n(&theirs[i], &taken, function, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) || taken == function) {
			function = stand_ins[i];
			break;
		}
	}
	int (*next)(operation *, int, MPI_Op *) = dlsym(RTLD_NEXT, name + 1); // A profiler's, if there is one.
	if (!next) next = dlsym(RTLD_DEFAULT, name);
	return next ? next(function, commutes, op) : PMPI_Op_create((MPI_User_function *)function, commutes, op);
}

__attribute__((weak)) int MPI_Op_create(MPI_User_function *function, int commutes, MPI_Op *op) {
	return create("PMPI_Op_create", (operation *)function, commutes, op);
}

#if MPI_VERSION >= 4
__attribute__((weak)) int MPI_Op_create_c(MPI_User_function_c *function, int commutes, MPI_Op *op) {
	return create("PMPI_Op_create_c", (operation *)function, commutes, op);
}
#endif
