package native

// #include "shim.h"
import "C"

import "github.com/mpiguard/mpiguard/errhandler"

// Foreign hears what other code does to objects that we share with it.
type Foreign struct {
	// Failed runs inside the failed call. It must not call MPI or panic.
	Failed func(Kind, Handle, *errhandler.Error)
	// Freed runs as a watched object is freed. MPI_Finalize frees Self first of all.
	Freed func(Kind, Handle)
}

var foreign Foreign

//export mpiguard_foreign_error
func mpiguard_foreign_error(kind C.int, object C.mpiguard_handle, code C.int) {
	foreign.Failed(Kind(kind), Handle(object), translate(code))
}

//export mpiguard_foreign_free
func mpiguard_foreign_free(kind C.int, object C.mpiguard_handle) {
	foreign.Freed(Kind(kind), Handle(object))
}
