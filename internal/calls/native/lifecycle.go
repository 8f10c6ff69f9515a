package native

// #cgo LDFLAGS: -ldl -lpthread
// #include "lifecycle.h"
import "C"

import (
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// Init is MPI_Init_thread. It leaves the signal handlers as they were.
func Init() error {
	defer launcher.HideStepFromGuest()()
	defer useOwnSessionFolder()()
	defer keepSignalHandlers()()
	return check(C.mpiguard_init((*[0]byte)(launcher.FollowExitsFunction())))
}

// Finalize is MPI_Finalize. It leaves the signal handlers as they were.
func Finalize() error {
	defer keepSignalHandlers()()
	return check(C.mpiguard_finalize())
}

// Initialized is MPI_Initialized.
func Initialized() bool {
	var yes C.int
	C.MPI_Initialized(&yes)
	return yes != 0
}

// Finalized is MPI_Finalized.
func Finalized() bool {
	var yes C.int
	C.MPI_Finalized(&yes)
	return yes != 0
}

// AbortFunction returns the C function that calls MPI_Abort, for package launcher.
func AbortFunction() unsafe.Pointer { return C.mpiguard_abort_world }

// ThreadMultiple is the thread level at which goroutines may call MPI freely.
const ThreadMultiple = "MPI_THREAD_MULTIPLE"

// ThreadLevel is MPI_Query_thread, by name.
func ThreadLevel() string {
	return [...]string{"MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", ThreadMultiple}[C.mpiguard_thread_level()]
}

// TagLimit is MPI_TAG_UB.
func TagLimit() int { return int(C.mpiguard_tag_limit()) }

// Wtime is MPI_Wtime.
func Wtime() float64 { return float64(C.MPI_Wtime()) }

// Wtick is MPI_Wtick.
func Wtick() float64 { return float64(C.MPI_Wtick()) }

// ProcessorName is MPI_Get_processor_name.
func ProcessorName() string {
	var name [C.MPI_MAX_PROCESSOR_NAME + 1]C.char
	var length C.int
	C.MPI_Get_processor_name(&name[0], &length)
	return C.GoString(&name[0])
}
