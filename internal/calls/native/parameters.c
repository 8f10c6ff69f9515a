#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

// Gives the storage of one of Open MPI's parameters, or null. A component that is not in use has none.
const void *mpiguard_open_mpi_parameter(const char *name) {
	int (*find)(const char *, int *) = dlsym(RTLD_DEFAULT, "mca_base_var_find_by_name");
	int (*get)(int, const void *, void *, const char **) = dlsym(RTLD_DEFAULT, "mca_base_var_get_value");
	int index;
	const void *value = NULL;
	return find && get && find(name, &index) == 0 && get(index, &value, NULL, NULL) == 0 ? value : NULL;
}

// Gives 100 times the major version of UCX plus the minor, or 0. It loads nothing, since UCX installs hooks as it loads.
int mpiguard_ucx_version(void) {
	void *library = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
	if (!library) return 0;
	void (*get)(unsigned *, unsigned *, unsigned *) = dlsym(library, "ucp_get_version");
	unsigned major = 0, minor = 0, release;
	if (get) get(&major, &minor, &release);
	dlclose(library);
	return (int)(100 * major + minor);
}

// A UCX that has been loaded already has read its variable for this.
void mpiguard_quiet_ucx(void) {
	int (*set)(const char *, const char *) = dlsym(RTLD_DEFAULT, "ucs_global_opts_set_value");
	if (set) set("WARN_UNUSED_ENV_VARS", "n");
}
