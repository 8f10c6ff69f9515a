package native

// #include "errors.h"
import "C"

import (
	"errors"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
)

func check(code C.int) error {
	if code == C.MPI_SUCCESS {
		return nil
	}
	return translate(code)
}

// translate reads the library's text at once, because MPICH's expires.
func translate(code C.int) *errhandler.Error {
	var theirs C.int
	var buf [C.MPI_MAX_ERROR_STRING + 1]C.char
	C.mpiguard_describe(code, &theirs, &buf[0])
	class, ok := classes[theirs]
	if !ok {
		class = errhandler.ErrUnknown
	}
	// MPICH gives a stack of lines, with the cause last.
	text := strings.TrimSpace(C.GoString(&buf[0]))
	text = text[strings.LastIndex(text, "\n")+1:]
	if class == errhandler.ErrProcFailedPending { // The library's text says that it is still active.
		text = "the receive is withdrawn; call ulfm.Failed, and post a new one"
	}
	return &errhandler.Error{Class: class, Code: int(code), Err: errors.New(text)}
}

var classes = map[C.int]errhandler.Class{
	C.MPI_ERR_BUFFER:                errhandler.ErrBuffer,
	C.MPI_ERR_COUNT:                 errhandler.ErrCount,
	C.MPI_ERR_TYPE:                  errhandler.ErrType,
	C.MPI_ERR_TAG:                   errhandler.ErrTag,
	C.MPI_ERR_COMM:                  errhandler.ErrComm,
	C.MPI_ERR_RANK:                  errhandler.ErrRank,
	C.MPI_ERR_REQUEST:               errhandler.ErrRequest,
	C.MPI_ERR_ROOT:                  errhandler.ErrRoot,
	C.MPI_ERR_GROUP:                 errhandler.ErrGroup,
	C.MPI_ERR_OP:                    errhandler.ErrOp,
	C.MPI_ERR_TOPOLOGY:              errhandler.ErrTopology,
	C.MPI_ERR_DIMS:                  errhandler.ErrDims,
	C.MPI_ERR_ARG:                   errhandler.ErrArg,
	C.MPI_ERR_UNKNOWN:               errhandler.ErrUnknown,
	C.MPI_ERR_TRUNCATE:              errhandler.ErrTruncate,
	C.MPI_ERR_OTHER:                 errhandler.ErrOther,
	C.MPI_ERR_INTERN:                errhandler.ErrIntern,
	C.MPI_ERR_PENDING:               errhandler.ErrPending,
	C.MPI_ERR_IN_STATUS:             errhandler.ErrInStatus,
	C.MPI_ERR_ACCESS:                errhandler.ErrAccess,
	C.MPI_ERR_AMODE:                 errhandler.ErrAmode,
	C.MPI_ERR_ASSERT:                errhandler.ErrAssert,
	C.MPI_ERR_BAD_FILE:              errhandler.ErrBadFile,
	C.MPI_ERR_BASE:                  errhandler.ErrBase,
	C.MPI_ERR_CONVERSION:            errhandler.ErrConversion,
	C.MPI_ERR_DISP:                  errhandler.ErrDisp,
	C.MPI_ERR_DUP_DATAREP:           errhandler.ErrDupDatarep,
	C.MPI_ERR_FILE_EXISTS:           errhandler.ErrFileExists,
	C.MPI_ERR_FILE_IN_USE:           errhandler.ErrFileInUse,
	C.MPI_ERR_FILE:                  errhandler.ErrFile,
	C.MPI_ERR_INFO_KEY:              errhandler.ErrInfoKey,
	C.MPI_ERR_INFO_NOKEY:            errhandler.ErrInfoNoKey,
	C.MPI_ERR_INFO_VALUE:            errhandler.ErrInfoValue,
	C.MPI_ERR_INFO:                  errhandler.ErrInfo,
	C.MPI_ERR_IO:                    errhandler.ErrIO,
	C.MPI_ERR_KEYVAL:                errhandler.ErrKeyval,
	C.MPI_ERR_LOCKTYPE:              errhandler.ErrLockType,
	C.MPI_ERR_NAME:                  errhandler.ErrName,
	C.MPI_ERR_NO_MEM:                errhandler.ErrNoMem,
	C.MPI_ERR_NOT_SAME:              errhandler.ErrNotSame,
	C.MPI_ERR_NO_SPACE:              errhandler.ErrNoSpace,
	C.MPI_ERR_NO_SUCH_FILE:          errhandler.ErrNoSuchFile,
	C.MPI_ERR_PORT:                  errhandler.ErrPort,
	C.MPI_ERR_QUOTA:                 errhandler.ErrQuota,
	C.MPI_ERR_READ_ONLY:             errhandler.ErrReadOnly,
	C.MPI_ERR_RMA_ATTACH:            errhandler.ErrRMAAttach,
	C.MPI_ERR_RMA_CONFLICT:          errhandler.ErrRMAConflict,
	C.MPI_ERR_RMA_RANGE:             errhandler.ErrRMARange,
	C.MPI_ERR_RMA_SHARED:            errhandler.ErrRMAShared,
	C.MPI_ERR_RMA_SYNC:              errhandler.ErrRMASync,
	C.MPI_ERR_SERVICE:               errhandler.ErrService,
	C.MPI_ERR_SIZE:                  errhandler.ErrSize,
	C.MPI_ERR_SPAWN:                 errhandler.ErrSpawn,
	C.MPI_ERR_UNSUPPORTED_DATAREP:   errhandler.ErrUnsupportedDatarep,
	C.MPI_ERR_UNSUPPORTED_OPERATION: errhandler.ErrUnsupportedOperation,
	C.MPI_ERR_WIN:                   errhandler.ErrWin,
	C.MPI_ERR_RMA_FLAVOR:            errhandler.ErrRMAFlavor,
	C.MPI_ERR_PROC_ABORTED:          errhandler.ErrProcAborted,
	C.MPI_ERR_VALUE_TOO_LARGE:       errhandler.ErrValueTooLarge,
	C.MPI_ERR_SESSION:               errhandler.ErrSession,
	C.MPI_ERR_ERRHANDLER:            errhandler.ErrErrhandler,
	C.MPI_ERR_ABI:                   errhandler.ErrABI,
	C.MPI_ERR_PROC_FAILED:           errhandler.ErrProcFailed,
	C.MPI_ERR_PROC_FAILED_PENDING:   errhandler.ErrProcFailedPending,
	C.MPI_ERR_REVOKED:               errhandler.ErrRevoked,
}
