//go:build !nointerpose

// Counts the threads that foreign code has started, and that may therefore make an MPI call at any moment.
#define _GNU_SOURCE
#include "call.h"
#include "next.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

typedef struct {
	void *(*run)(void *), *argument;
} start;

static void uncount(void *unused) { __atomic_sub_fetch(&mpiguard_threads_in_c, 1, __ATOMIC_RELEASE); }

static void *run_counted(void *given) {
	__attribute__((cleanup(uncount))) start s = *(start *)given;
	free(given);
	return s.run(s.argument);
}

extern void _cgo_try_pthread_create(void) __attribute__((weak));

// Those of Go, of the MPI library and of a BLAS never call MPI for the program. Nor, as a rule, do those that are started as it loads.
static int may_call_mpi(void *caller, void *(*run)(void *)) {
	enum { LONGEST_FUNCTION = 512 };
	if (!mpiguard_go_start || !mpiguard_is_foreign() || (uintptr_t)caller - (uintptr_t)_cgo_try_pthread_create < LONGEST_FUNCTION) return 0;
	const char *name = strrchr(mpiguard_file_of((void *)run), '/');
	return !name || !(strstr(name, "blas") || mpiguard_is_library_code((void *)run));
}

__attribute__((weak)) int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
	__auto_type next = NEXT(pthread_create);
	if (!may_call_mpi(__builtin_return_address(0), run)) return next(thread, attributes, run, argument);
	start *s = malloc(sizeof *s);
	if (!s) return EAGAIN;
	*s = (start){run, argument};
	__atomic_add_fetch(&mpiguard_threads_in_c, 1, __ATOMIC_RELEASE);
	int failure = next(thread, attributes, run_counted, s);
	if (failure) uncount(NULL), free(s);
	return failure;
}
