package errhandler

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
)

// Class says what kind of failure an [Error] is. It is itself an error, so
// errors.Is(err, ErrRank) works. The numbers are equal on every MPI library.
type Class int

// The MPI standard's classes: ErrRank is MPI_ERR_RANK, and so on.
const (
	ErrBuffer Class = iota + 1
	ErrCount
	ErrType
	ErrTag
	ErrComm
	ErrRank
	ErrRequest
	ErrRoot
	ErrGroup
	ErrOp
	ErrTopology
	ErrDims
	ErrArg
	ErrUnknown
	ErrTruncate
	ErrOther
	ErrIntern
	ErrPending
	ErrInStatus
	ErrAccess
	ErrAmode
	ErrAssert
	ErrBadFile
	ErrBase
	ErrConversion
	ErrDisp
	ErrDupDatarep
	ErrFileExists
	ErrFileInUse
	ErrFile
	ErrInfoKey
	ErrInfoNoKey
	ErrInfoValue
	ErrInfo
	ErrIO
	ErrKeyval
	ErrLockType
	ErrName
	ErrNoMem
	ErrNotSame
	ErrNoSpace
	ErrNoSuchFile
	ErrPort
	ErrQuota
	ErrReadOnly
	ErrRMAAttach
	ErrRMAConflict
	ErrRMARange
	ErrRMAShared
	ErrRMASync
	ErrService
	ErrSize
	ErrSpawn
	ErrUnsupportedDatarep
	ErrUnsupportedOperation
	ErrWin
	ErrRMAFlavor
	ErrProcAborted
	ErrValueTooLarge
	ErrSession
	ErrErrhandler
	ErrABI
	ErrProcFailed
	ErrProcFailedPending
	ErrRevoked
)

// Classes for what MPI leaves undefined.
const (
	ErrFreed      Class = iota + 500 // the object was freed or closed
	ErrNotRunning                    // before Init, or after Finalize
	ErrBusy                          // another goroutine's call is in the way
)

const firstUserClass Class = 1000

var classTexts = map[Class]string{
	ErrBuffer: "invalid buffer", ErrCount: "invalid count", ErrType: "invalid element type",
	ErrTag: "invalid tag", ErrComm: "invalid communicator", ErrRank: "invalid rank",
	ErrRequest: "invalid request", ErrRoot: "invalid root", ErrGroup: "invalid group",
	ErrOp: "invalid operation", ErrTopology: "invalid topology", ErrDims: "invalid dimensions",
	ErrArg: "invalid argument", ErrUnknown: "unknown error", ErrTruncate: "message truncated",
	ErrOther: "other error", ErrIntern: "internal error in the MPI library", ErrPending: "request pending",
	ErrInStatus: "error in a status", ErrAccess: "permission denied", ErrAmode: "invalid access mode",
	ErrAssert: "invalid assertion", ErrBadFile: "invalid file name", ErrBase: "invalid base address",
	ErrConversion: "data conversion failed", ErrDisp: "invalid displacement",
	ErrDupDatarep: "data representation already defined", ErrFileExists: "file exists",
	ErrFileInUse: "file in use", ErrFile: "invalid file", ErrInfoKey: "invalid hint key",
	ErrInfoNoKey: "no such hint", ErrInfoValue: "invalid hint value", ErrInfo: "invalid hints",
	ErrIO: "input/output error", ErrKeyval: "invalid attribute key", ErrLockType: "invalid lock type",
	ErrName: "no such name", ErrNoMem: "out of memory", ErrNotSame: "ranks disagree",
	ErrNoSpace: "no space left", ErrNoSuchFile: "no such file", ErrPort: "invalid port",
	ErrQuota: "quota exceeded", ErrReadOnly: "read-only file", ErrRMAAttach: "cannot attach memory",
	ErrRMAConflict: "conflicting window accesses", ErrRMARange: "outside the window",
	ErrRMAShared: "memory cannot be shared", ErrRMASync: "wrong window synchronization",
	ErrService: "invalid service", ErrSize: "invalid size", ErrSpawn: "cannot spawn processes",
	ErrUnsupportedDatarep: "unsupported data representation", ErrUnsupportedOperation: "unsupported operation",
	ErrWin: "invalid window", ErrRMAFlavor: "wrong kind of window", ErrProcAborted: "a rank has aborted",
	ErrValueTooLarge: "value too large", ErrSession: "invalid session", ErrErrhandler: "invalid error handler",
	ErrABI: "mismatched binary interface", ErrProcFailed: "a rank has died",
	ErrProcFailedPending: "a possible sender has died", ErrRevoked: "communicator revoked",
	ErrFreed: "use after free", ErrNotRunning: "MPI is not running", ErrBusy: "object busy",
}

var userClasses struct {
	sync.RWMutex
	names  []string
	byName map[string]Class
}

// NewClass returns the user class with the given name, making it on first use.
// The name is its identity, so ranks may make their classes in any order.
// Local; stands for MPI_Add_error_class.
func NewClass(name string) Class {
	userClasses.Lock()
	defer userClasses.Unlock()
	class, ok := userClasses.byName[name]
	if !ok {
		if userClasses.byName == nil {
			userClasses.byName = map[string]Class{}
		}
		class = firstUserClass + Class(len(userClasses.names))
		userClasses.names = append(userClasses.names, name)
		userClasses.byName[name] = class
	}
	return class
}

func (c Class) userName() (string, bool) {
	userClasses.RLock()
	defer userClasses.RUnlock()
	if c < firstUserClass || int(c-firstUserClass) >= len(userClasses.names) {
		return "", false
	}
	return userClasses.names[c-firstUserClass], true
}

// Error describes the class in a few words, or gives a user class's name.
func (c Class) Error() string {
	if name, ok := classTexts[c]; ok {
		return name
	}
	name, isUsers := c.userName()
	if isUsers {
		return name
	}
	return fmt.Sprintf("error class %d", int(c))
}

// Is matches the errors of the standard library that mean the same, such as
// fs.ErrNotExist for [ErrNoSuchFile].
func (c Class) Is(target error) bool {
	switch target {
	case fs.ErrNotExist:
		return c == ErrNoSuchFile
	case fs.ErrExist:
		return c == ErrFileExists
	case fs.ErrPermission:
		return c == ErrAccess || c == ErrReadOnly
	case fs.ErrClosed:
		return c == ErrFreed
	case errors.ErrUnsupported:
		return c == ErrUnsupportedOperation
	}
	return false
}

// MarshalText gives a form that means the same class in any process: a number
// for ours, and "user:" with the name for a user's.
func (c Class) MarshalText() ([]byte, error) {
	name, isUsers := c.userName()
	if isUsers {
		return []byte("user:" + name), nil
	}
	return strconv.AppendInt(nil, int64(c), 10), nil
}

// UnmarshalText reads what [Class.MarshalText] wrote.
func (c *Class) UnmarshalText(text []byte) error {
	name, isUsers := strings.CutPrefix(string(text), "user:")
	if isUsers {
		*c = NewClass(name)
		return nil
	}
	n, err := strconv.Atoi(string(text))
	*c = Class(n)
	return err
}
