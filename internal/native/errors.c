#include "errors.h"

void mpiguard_describe(int code, int *class, char *text) {
	int length;
	if (OURS(MPI_Error_class(code, class)) != MPI_SUCCESS) *class = MPI_ERR_UNKNOWN;
	OURS(MPI_Error_string(code, text, &length));
}
