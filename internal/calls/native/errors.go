package native

// #include "errors.h"
import "C"

import (
	"cmp"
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

// translate turns the library's code into our error. It reads the library's text at once, because MPICH's expires.
func translate(code C.int) *errhandler.Error {
	var buf [C.MPI_MAX_ERROR_STRING + 1]C.char
	class := cmp.Or(errhandler.Class(C.mpiguard_describe(code, &buf[0])), errhandler.ErrUnknown)
	// MPICH gives a stack of lines, with the cause last.
	text := strings.TrimSpace(C.GoString(&buf[0]))
	text = text[strings.LastIndex(text, "\n")+1:]
	if class == errhandler.ErrProcFailedPending { // The library's text says that it is still active.
		text = "the receive is withdrawn; call ulfm.Failed, and post a new one"
	}
	return &errhandler.Error{Class: class, Code: int(code), Err: errors.New(text)}
}

// ClassName returns the standard's name for a class without MPI_ERR_ in front, or "" for a class that MPI lacks.
func ClassName(class errhandler.Class) string {
	return C.GoString(C.mpiguard_class_name(C.size_t(class)))
}
