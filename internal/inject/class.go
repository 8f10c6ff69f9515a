package inject

import "github.com/mpiguard/mpiguard/errhandler"

// classes has the names of Go's constants, as plain makes them, without "err".
var classes = map[string]errhandler.Class{
	"buffer": errhandler.ErrBuffer, "count": errhandler.ErrCount, "type": errhandler.ErrType, "tag": errhandler.ErrTag,
	"comm": errhandler.ErrComm, "rank": errhandler.ErrRank, "request": errhandler.ErrRequest, "root": errhandler.ErrRoot,
	"group": errhandler.ErrGroup, "op": errhandler.ErrOp, "topology": errhandler.ErrTopology, "dims": errhandler.ErrDims,
	"arg": errhandler.ErrArg, "unknown": errhandler.ErrUnknown, "truncate": errhandler.ErrTruncate, "other": errhandler.ErrOther,
	"intern": errhandler.ErrIntern, "pending": errhandler.ErrPending, "instatus": errhandler.ErrInStatus, "access": errhandler.ErrAccess,
	"amode": errhandler.ErrAmode, "assert": errhandler.ErrAssert, "badfile": errhandler.ErrBadFile, "base": errhandler.ErrBase,
	"conversion": errhandler.ErrConversion, "disp": errhandler.ErrDisp, "dupdatarep": errhandler.ErrDupDatarep,
	"fileexists": errhandler.ErrFileExists, "fileinuse": errhandler.ErrFileInUse, "file": errhandler.ErrFile,
	"infokey": errhandler.ErrInfoKey, "infonokey": errhandler.ErrInfoNoKey, "infovalue": errhandler.ErrInfoValue,
	"info": errhandler.ErrInfo, "io": errhandler.ErrIO, "keyval": errhandler.ErrKeyval, "locktype": errhandler.ErrLockType,
	"name": errhandler.ErrName, "nomem": errhandler.ErrNoMem, "notsame": errhandler.ErrNotSame, "nospace": errhandler.ErrNoSpace,
	"nosuchfile": errhandler.ErrNoSuchFile, "port": errhandler.ErrPort, "quota": errhandler.ErrQuota, "readonly": errhandler.ErrReadOnly,
	"rmaattach": errhandler.ErrRMAAttach, "rmaconflict": errhandler.ErrRMAConflict, "rmarange": errhandler.ErrRMARange,
	"rmashared": errhandler.ErrRMAShared, "rmasync": errhandler.ErrRMASync, "service": errhandler.ErrService, "size": errhandler.ErrSize,
	"spawn": errhandler.ErrSpawn, "unsupporteddatarep": errhandler.ErrUnsupportedDatarep,
	"unsupportedoperation": errhandler.ErrUnsupportedOperation, "win": errhandler.ErrWin, "rmaflavor": errhandler.ErrRMAFlavor,
	"procaborted": errhandler.ErrProcAborted, "valuetoolarge": errhandler.ErrValueTooLarge, "session": errhandler.ErrSession,
	"errhandler": errhandler.ErrErrhandler, "abi": errhandler.ErrABI, "procfailed": errhandler.ErrProcFailed,
	"procfailedpending": errhandler.ErrProcFailedPending, "revoked": errhandler.ErrRevoked, "freed": errhandler.ErrFreed,
	"notrunning": errhandler.ErrNotRunning, "busy": errhandler.ErrBusy,
}
