package native

// #cgo LDFLAGS: -ldl -lpthread
// #include "lifecycle.h"
import "C"

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// The vendors whose quirks are known.
const (
	OpenMPI = "Open MPI"
	MPICH   = "MPICH"
)

// Library describes the MPI library that the program has loaded.
type Library struct {
	Vendor, Version, Path string
	Major                 int
	// Header is the family of the mpi.h that the program was compiled with.
	Header string
	// Details is the rest of its banner.
	Details string
}

// Linked returns the loaded library. It works before Init.
var Linked = sync.OnceValue(func() Library {
	buf := make([]C.char, 1<<16) // The header's limit may be another library's.
	var length C.int
	C.MPI_Get_library_version(&buf[0], &length)
	banner, details, _ := strings.Cut(C.GoString(&buf[0]), "\n")

	library := Library{Vendor: banner, Details: details, Header: MPICH, Path: C.GoString(C.mpiguard_library_path())}
	if C.MPIGUARD_OPEN_MPI == 1 {
		library.Header = OpenMPI
	}
	for _, vendor := range []string{OpenMPI, MPICH} {
		if strings.Contains(banner, vendor) {
			library.Vendor = vendor
		}
	}
	if match := regexp.MustCompile(`(\d+)\.[\w.]+`).FindStringSubmatch(banner); match != nil {
		library.Version = match[0]
		library.Major, _ = strconv.Atoi(match[1])
	}
	return library
})

// Init is MPI_Init_thread. It leaves the signal handlers as they were.
func Init() error {
	applyCures()
	defer keepSignalHandlers()()
	return check(C.mpiguard_init())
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

// Abort is MPI_Abort on the world. It can return.
func Abort(status int) { C.mpiguard_abort(C.int(status)) }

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
