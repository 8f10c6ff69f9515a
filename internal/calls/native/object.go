package native

// #include "object.h"
import "C"

import "github.com/mpiguard/mpiguard/f2c"

// Prepare makes our native operations and handlers. The handlers pass what foreign code does to f.
func Prepare(f Foreign) error {
	foreign = f
	if err := check(C.mpiguard_make_reductions()); err != nil {
		return err
	}
	return check(C.mpiguard_make_error_handlers())
}

// InHandler tells whether this goroutine is inside Foreign.Failed.
func InHandler() bool { return C.mpiguard_in_handler() != 0 }

// SetHandler gives the object MPI_ERRORS_RETURN, or else our native handler, which passes the failures of foreign calls to Foreign.Failed.
func (k Kind) SetHandler(h Handle, returns bool) error {
	return check(C.mpiguard_set_handler(C.int(k), h.c(), flag(returns)))
}

// Handler returns the object's native handler, and whether that is MPI_ERRORS_RETURN.
func (k Kind) Handler(h Handle) (handler Handle, returns bool, err error) {
	var theirs C.mpiguard_handle
	var yes C.int
	err = check(C.mpiguard_get_handler(C.int(k), h.c(), &theirs, &yes))
	return Handle(theirs), yes != 0, err
}

// RestoreHandler puts back what Handler returned.
func (k Kind) RestoreHandler(h, handler Handle) error {
	return check(C.mpiguard_restore_handler(C.int(k), h.c(), handler.c()))
}

// Watch turns Foreign.Freed on or off for the object.
func (k Kind) Watch(h Handle, on bool) error {
	return check(C.mpiguard_watch(C.int(k), h.c(), flag(on)))
}

// SetName gives the library as much of name as it can hold.
func (k Kind) SetName(h Handle, name string) error {
	return check(C.mpiguard_set_name(C.int(k), h.c(), cString(name[:min(len(name), C.MPI_MAX_OBJECT_NAME-1)])))
}

// Name returns the library's name for the object, if it has one.
func (k Kind) Name(h Handle) string {
	var name [C.MPI_MAX_OBJECT_NAME + 1]C.char
	C.mpiguard_get_name(C.int(k), h.c(), &name[0])
	return C.GoString(&name[0])
}

// Place returns this process's rank among the object's members, and their number.
func (k Kind) Place(h Handle) (rank, size int, err error) {
	var r, n C.int
	err = check(C.mpiguard_place(C.int(k), h.c(), &r, &n))
	return int(r), int(n), err
}

// Free is MPI_Comm_free, MPI_Win_free or MPI_File_close.
func (k Kind) Free(h Handle) error { return check(C.mpiguard_free(C.int(k), h.c())) }

// Fortran is MPI_Comm_c2f and its siblings.
func (k Kind) Fortran(h Handle) f2c.Fint { return f2c.Fint(C.mpiguard_c2f(C.int(k), h.c())) }

// FromFortran is MPI_Comm_f2c and its siblings. It returns zero for no object.
func (k Kind) FromFortran(f f2c.Fint) Handle { return Handle(C.mpiguard_f2c(C.int(k), C.int(f))) }

// cString returns s in Go memory, for the length of one call.
func cString(s string) *C.char { return BufferOf(append([]byte(s), 0)).chars() }
