#include "errors.h"

#define CLASS(name) {MPI_ERR_##name, #name}

// The library's number and the standard's name for each errhandler.Class, in the order of those constants, which count from 1.
static const struct {
	int theirs;
	const char *name;
} classes[] = {
	CLASS(BUFFER), CLASS(COUNT), CLASS(TYPE), CLASS(TAG), CLASS(COMM), CLASS(RANK), CLASS(REQUEST), CLASS(ROOT), CLASS(GROUP),
	CLASS(OP), CLASS(TOPOLOGY), CLASS(DIMS), CLASS(ARG), CLASS(UNKNOWN), CLASS(TRUNCATE), CLASS(OTHER), CLASS(INTERN), CLASS(PENDING),
	CLASS(IN_STATUS), CLASS(ACCESS), CLASS(AMODE), CLASS(ASSERT), CLASS(BAD_FILE), CLASS(BASE), CLASS(CONVERSION), CLASS(DISP),
	CLASS(DUP_DATAREP), CLASS(FILE_EXISTS), CLASS(FILE_IN_USE), CLASS(FILE), CLASS(INFO_KEY), CLASS(INFO_NOKEY), CLASS(INFO_VALUE),
	CLASS(INFO), CLASS(IO), CLASS(KEYVAL), CLASS(LOCKTYPE), CLASS(NAME), CLASS(NO_MEM), CLASS(NOT_SAME), CLASS(NO_SPACE),
	CLASS(NO_SUCH_FILE), CLASS(PORT), CLASS(QUOTA), CLASS(READ_ONLY), CLASS(RMA_ATTACH), CLASS(RMA_CONFLICT), CLASS(RMA_RANGE),
	CLASS(RMA_SHARED), CLASS(RMA_SYNC), CLASS(SERVICE), CLASS(SIZE), CLASS(SPAWN), CLASS(UNSUPPORTED_DATAREP),
	CLASS(UNSUPPORTED_OPERATION), CLASS(WIN), CLASS(RMA_FLAVOR), CLASS(PROC_ABORTED), CLASS(VALUE_TOO_LARGE), CLASS(SESSION),
	CLASS(ERRHANDLER), CLASS(ABI), CLASS(PROC_FAILED), CLASS(PROC_FAILED_PENDING), CLASS(REVOKED),
};

int mpiguard_describe(int code, char *text) {
	int length, theirs;
	if (OURS(MPI_Error_class(code, &theirs)) != MPI_SUCCESS) theirs = MPI_ERR_UNKNOWN;
	OURS(MPI_Error_string(code, text, &length));
	for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
		if (classes[i].theirs == theirs) return i + 1;
	return 0;
}

const char *mpiguard_class_name(size_t class) { return class - 1 < sizeof classes / sizeof *classes ? classes[class - 1].name : ""; }
