// Questions to the dynamic loader: which file holds an address, and whose definition of a symbol is in force.
// A file that includes this must define _GNU_SOURCE first.
#pragma once
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

// Every field of the answer is null if no loaded file holds the address.
static inline Dl_info mpiguard_locate(uintptr_t address) {
	Dl_info info = {0};
	dladdr((void *)address, &info);
	return info;
}

// Gives the path of the file that holds the address, or "".
static inline const char *mpiguard_file_of(void *address) {
	const char *path = mpiguard_locate((uintptr_t)address).dli_fname;
	return path ? path : "";
}

// Tells whether the function lies in the same file as mpiguard's own code.
static inline int mpiguard_is_ours(void *function) {
	void *base = mpiguard_locate((uintptr_t)function).dli_fbase;
	return base && base == mpiguard_locate((uintptr_t)mpiguard_is_ours).dli_fbase;
}

// Gives the definition to which the loader binds every library's calls of the symbol.
static inline void *mpiguard_first_definition(const char *name) { return dlsym(dlopen(NULL, RTLD_LAZY), name); }

// Tells whether every library finds our override of the symbol first, and the override finds a definition to go on to.
static inline int mpiguard_overrides(const char *name) { return mpiguard_is_ours(mpiguard_first_definition(name)) && dlsym(RTLD_NEXT, name); }
