package errhandler

import (
	_ "embed" // The classes' texts come from this file.
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Class says what kind of failure an [Error] is. It is itself an error, so
// errors.Is(err, ErrRank) works. The numbers are equal on every MPI library.
type Class int

// The MPI standard's classes, each with its text: ErrRank is MPI_ERR_RANK, and so on.
const (
	ErrBuffer               Class = 1  // invalid buffer
	ErrCount                Class = 2  // invalid count
	ErrType                 Class = 3  // invalid element type
	ErrTag                  Class = 4  // invalid tag
	ErrComm                 Class = 5  // invalid communicator
	ErrRank                 Class = 6  // invalid rank
	ErrRequest              Class = 7  // invalid request
	ErrRoot                 Class = 8  // invalid root
	ErrGroup                Class = 9  // invalid group
	ErrOp                   Class = 10 // invalid operation
	ErrTopology             Class = 11 // invalid topology
	ErrDims                 Class = 12 // invalid dimensions
	ErrArg                  Class = 13 // invalid argument
	ErrUnknown              Class = 14 // unknown error
	ErrTruncate             Class = 15 // message truncated
	ErrOther                Class = 16 // other error
	ErrIntern               Class = 17 // internal error in the MPI library
	ErrPending              Class = 18 // request pending
	ErrInStatus             Class = 19 // error in a status
	ErrAccess               Class = 20 // permission denied
	ErrAmode                Class = 21 // invalid access mode
	ErrAssert               Class = 22 // invalid assertion
	ErrBadFile              Class = 23 // invalid file name
	ErrBase                 Class = 24 // invalid base address
	ErrConversion           Class = 25 // data conversion failed
	ErrDisp                 Class = 26 // invalid displacement
	ErrDupDatarep           Class = 27 // data representation already defined
	ErrFileExists           Class = 28 // file exists
	ErrFileInUse            Class = 29 // file in use
	ErrFile                 Class = 30 // invalid file
	ErrInfoKey              Class = 31 // invalid hint key
	ErrInfoNoKey            Class = 32 // no such hint
	ErrInfoValue            Class = 33 // invalid hint value
	ErrInfo                 Class = 34 // invalid hints
	ErrIO                   Class = 35 // input/output error
	ErrKeyval               Class = 36 // invalid attribute key
	ErrLockType             Class = 37 // invalid lock type
	ErrName                 Class = 38 // no such service name
	ErrNoMem                Class = 39 // out of memory
	ErrNotSame              Class = 40 // ranks disagree
	ErrNoSpace              Class = 41 // no space left
	ErrNoSuchFile           Class = 42 // no such file
	ErrPort                 Class = 43 // invalid port
	ErrQuota                Class = 44 // quota exceeded
	ErrReadOnly             Class = 45 // read-only file
	ErrRMAAttach            Class = 46 // cannot attach memory
	ErrRMAConflict          Class = 47 // conflicting window accesses
	ErrRMARange             Class = 48 // outside the window
	ErrRMAShared            Class = 49 // memory cannot be shared
	ErrRMASync              Class = 50 // wrong window synchronization
	ErrService              Class = 51 // invalid service
	ErrSize                 Class = 52 // invalid size
	ErrSpawn                Class = 53 // cannot spawn processes
	ErrUnsupportedDatarep   Class = 54 // unsupported data representation
	ErrUnsupportedOperation Class = 55 // unsupported operation
	ErrWin                  Class = 56 // invalid window
	ErrRMAFlavor            Class = 57 // wrong kind of window
	ErrProcAborted          Class = 58 // a rank has aborted
	ErrValueTooLarge        Class = 59 // value too large
	ErrSession              Class = 60 // invalid session
	ErrErrhandler           Class = 61 // invalid error handler
	ErrABI                  Class = 62 // mismatched binary interface
	ErrProcFailed           Class = 63 // a rank has died
	ErrProcFailedPending    Class = 64 // a possible sender has died
	ErrRevoked              Class = 65 // communicator revoked
)

// Classes for what MPI leaves undefined.
const (
	ErrFreed      Class = 500 // use after free: the object was freed or closed
	ErrNotRunning Class = 501 // MPI is not running: before Init, or after Finalize
	ErrBusy       Class = 502 // object busy: another goroutine's call is in the way
)

const firstUserClass Class = 1000

//go:embed class.go
var thisFile string

// classTexts takes each text from the constant's comment, up to any colon, so that go doc and Error cannot differ.
var classTexts = sync.OnceValue(func() map[Class]string {
	texts := map[Class]string{}
	for _, row := range regexp.MustCompile(`Class = (\d+) +// ([^:\r\n]+)`).FindAllStringSubmatch(thisFile, -1) {
		number, _ := strconv.Atoi(row[1])
		texts[Class(number)] = row[2]
	}
	return texts
})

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
	if name, ok := classTexts()[c]; ok {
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
