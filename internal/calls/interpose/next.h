// Finds the definition that an override must go on to.
#pragma once
#include "interpose.h"

#include <dlfcn.h>

static inline void *first_definition(const char *name) { return dlsym(dlopen(NULL, RTLD_LAZY), name); }

static inline int is_ours(void *function) {
	Dl_info theirs, ours;
	return dladdr(function, &theirs) && dladdr((void *)is_ours, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

// There is no later definition if the Go code is a shared library that a host has linked after the other,
// or if the other is linked statically. Then the linker has given us its own.
static __attribute__((noinline, cold)) void *look_up(void **next, const char *name, void *linked) {
	void *function = dlsym(RTLD_NEXT, name);
	if (!function) function = first_definition(name);
	MPIGUARD_STORE(*next, function && !is_ours(function) ? function : linked);
	return *next;
}

// It keeps the answer in *next.
static inline void *function_of(void **next, const char *name, void *linked) {
	void *function = MPIGUARD_LOAD(*next);
	return function ? function : look_up(next, name, linked);
}
