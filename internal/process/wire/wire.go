// Package wire carries values and errors from one rank to another.
package wire

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
)

// Encode serializes one of our own message types.
func Encode[T any](value T) []byte {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		panic(err)
	}
	return data.Bytes()
}

// Decode reads what Encode wrote.
func Decode[T any](data []byte) (T, error) {
	var value T
	err := gob.NewDecoder(bytes.NewReader(data)).Decode(&value)
	return value, err
}

// Failure is an error as other ranks see it: a class and a text.
type Failure struct {
	ClassText []byte
	Text      string
}

// FailureOf describes err.
func FailureOf(err error) Failure {
	class, _ := ClassOf(err).MarshalText()
	return Failure{class, err.Error()}
}

// Class returns the failure's class, as this process numbers it.
func (f Failure) Class() errhandler.Class {
	var class errhandler.Class
	if class.UnmarshalText(f.ClassText) != nil {
		return errhandler.ErrUnknown
	}
	return class
}

func (f Failure) Error() string { return f.Text }

func (f Failure) Unwrap() error { return f.Class() }

var systemClasses = []struct {
	cause error
	class errhandler.Class
}{
	{fs.ErrNotExist, errhandler.ErrNoSuchFile}, {fs.ErrExist, errhandler.ErrFileExists},
	{fs.ErrPermission, errhandler.ErrAccess}, {unix.EROFS, errhandler.ErrReadOnly},
	{unix.ENOSPC, errhandler.ErrNoSpace}, {unix.EDQUOT, errhandler.ErrQuota}, {unix.ETXTBSY, errhandler.ErrFileInUse},
	{unix.EISDIR, errhandler.ErrBadFile}, {unix.ENOTDIR, errhandler.ErrBadFile}, {unix.ELOOP, errhandler.ErrBadFile},
	{unix.ENAMETOOLONG, errhandler.ErrBadFile},
}

// ClassOf returns the class that err carries, or that of the system's error in it.
func ClassOf(err error) errhandler.Class {
	var class errhandler.Class
	if errors.As(err, &class) {
		return class
	}
	for _, known := range systemClasses {
		if errors.Is(err, known.cause) {
			return known.class
		}
	}
	if errors.As(err, new(*fs.PathError)) {
		return errhandler.ErrIO
	}
	return errhandler.ErrOther
}
