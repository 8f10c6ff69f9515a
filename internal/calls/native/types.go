package native

// #include "shim.h"
import "C"

// Handle is a native communicator, window, file or message. Zero is none.
type Handle uintptr

// Kind is a kind of object that carries a handler.
type Kind int

// The kinds of object.
const (
	KindComm Kind = C.MPIGUARD_COMM
	KindWin  Kind = C.MPIGUARD_WIN
	KindFile Kind = C.MPIGUARD_FILE
)

// Our values for MPI's special ranks, tags and colors.
const (
	AnySource = C.MPIGUARD_ANY_SOURCE
	ProcNull  = C.MPIGUARD_PROC_NULL
	AnyTag    = C.MPIGUARD_ANY_TAG
	Undefined = C.MPIGUARD_UNDEFINED
)

func (h Handle) c() C.mpiguard_handle { return C.mpiguard_handle(h) }

func handleOf(m C.mpiguard_made) (Handle, error) { return Handle(m.handle), check(m.code) }

// Status describes a message.
type Status struct{ Source, Tag, Bytes int }

func statusOf(s C.mpiguard_status) (Status, error) {
	return Status{int(s.source), int(s.tag), int(s.bytes)}, check(s.code)
}

func flag(b bool) C.int {
	if b {
		return 1
	}
	return 0
}
