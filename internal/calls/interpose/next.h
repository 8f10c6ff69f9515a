// Finds the definition that an override must go on to.
#pragma once
#include "../native/loader.h"
#include "interpose.h"

// There is no later definition if the Go code is a shared library that a host has linked after the other,
// or if the other is linked statically. Then the linker has given us its own.
static __attribute__((noinline, cold)) void *look_up(void **next, const char *name, void *linked) {
	void *function = dlsym(RTLD_NEXT, name);
	if (!function) function = mpiguard_first_definition(name);
	MPIGUARD_STORE(*next, function && !mpiguard_is_ours(function) ? function : linked);
	return *next;
}

// Gives the function that the override of name must call, and keeps the answer in *next.
static inline void *function_of(void **next, const char *name, void *linked) {
	void *function = MPIGUARD_LOAD(*next);
	return function ? function : look_up(next, name, linked);
}

// In the override of a function, NEXT gives the one to go on to.
#define NEXT(function) ({ static void *found; (__typeof__(function) *)function_of(&found, #function, NULL); })

// A component of Open MPI can be a plugin, whose function may be found only through the caller.
static inline void *function_of_plugin(void **next, const char *name, void *caller) {
	Dl_info plugin;
	if (!function_of(next, name, NULL) && dladdr(caller, &plugin)) MPIGUARD_STORE(*next, dlsym(dlopen(plugin.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name));
	return MPIGUARD_LOAD(*next);
}
