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
