package native

// #include "shim.h"
import "C"

import (
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
)

// Quirk is a fault of an MPI library, and its cure.
type Quirk struct {
	Fault string
	// Variable and Value are the cure, if that is a setting read by MPI_Init.
	Variable, Value string
	// Unsafe says that memory can be overwritten without the cure.
	Unsafe bool

	applies func(Library) bool
}

func openMPI(l Library) bool  { return l.Vendor == OpenMPI }
func openMPI4(l Library) bool { return openMPI(l) && l.Major < 5 }
func openMPI5(l Library) bool { return openMPI(l) && l.Major >= 5 }
func mpich(l Library) bool    { return !openMPI(l) }
func mpich4(l Library) bool   { return mpich(l) && l.Major < 5 }
func mpich5(l Library) bool   { return mpich(l) && l.Major >= 5 }
func withULFM(Library) bool   { return ULFM() }

var quirks = []Quirk{
	{applies: openMPI4, Unsafe: true, Variable: "OMPI_MCA_btl_vader_single_copy_mechanism", Value: "none",
		Fault: "single copy writes past the buffer of a truncated receive"},
	{applies: openMPI5, Unsafe: true, Variable: "OMPI_MCA_smsc", Value: "^cma,xpmem,knem",
		Fault: "single copy writes past the buffer of a truncated receive"},
	{applies: openMPI, Unsafe: true, Variable: "OMPI_MCA_btl_self_flags", Value: "send,inplace",
		Fault: "a long message to self is written past the buffer of a truncated receive"},
	{applies: openMPI, Fault: "a short message to self is truncated without an error: it is sent synchronously, from a copy"},
	{applies: openMPI, Fault: "vector sums of 8- and 16-bit integers saturate: reductions use our own operation, and Accumulate goes in short pieces"},
	{applies: openMPI, Fault: "a long path overflows a buffer in MPI_File_open: its folder is passed by descriptor"},
	{applies: withULFM, Variable: "OMPI_MCA_coll", Value: "^han",
		Fault: "after a death, the han collectives give wrong sums across hosts"},
	{applies: withULFM, Variable: "OMPI_MCA_async_mpi_finalize", Value: "1",
		Fault: "after a death, MPI_Finalize can hang"},
	{applies: withULFM, Fault: "a collective can report a death as MPI_ERR_OTHER: the communicator is asked for the cause"},
	{applies: withULFM, Fault: "revoking a communicator crashes a rank that is still making it: all ranks meet first"},
	{applies: mpich4, Fault: "an access lands too low in a window that does not start at a multiple of 16 bytes: windows are padded"},
	{applies: mpich40, Fault: "MPI_Finalize can hang over TCP: the ranks first meet in the launcher"},
	{applies: mpich4, Fault: "Min and Max take unsigned integers for signed: reductions use our own operation, and windows refuse them"},
	{applies: mpich4, Fault: "a long Reduce in place crashes unless the root is 0: it works from a copy"},
	{applies: mpich, Fault: "MPI_Finalize crashes if a window is left: leaked windows are freed first"},
	{applies: mpich5, Fault: "MPI_Finalize crashes if a long message was never received: such messages are drained and listed"},
	{applies: mpich5, Fault: "the launcher is told of Finalize in an exit handler that Go skips: the library's own are run after MPI_Finalize"},
	{applies: mpich5, Fault: "a failed call returns success after a native handler: the handler records the code"},
	{applies: mpich, Fault: "MPI_Abort asserts inside a native handler: the launcher is told directly"},
	{applies: mpich, Fault: "MPI_Init and UCX take signals from Go: their handlers are removed"},
	{applies: mpich, Fault: "a colon in a file name is taken for a file system's prefix: ufs: is put in front"},
}

// Quirks returns those of the linked library.
func Quirks() []Quirk {
	library := Linked()
	return slices.DeleteFunc(slices.Clone(quirks), func(q Quirk) bool { return !q.applies(library) })
}

// Cured tells whether the environment holds the quirk's cure.
func (q Quirk) Cured() bool {
	value := os.Getenv(q.Variable)
	first, _, _ := strings.Cut(q.Value, ",")
	return q.Variable == "" || value == q.Value || value == first
}

// The cures go in as the program loads, so that they also reach an MPI_Init made
// by another package.
func init() {
	// In a library this runs beside the C main program, which may be in MPI_Init.
	if info, ok := debug.ReadBuildInfo(); ok && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && strings.HasPrefix(s.Value, "c-")
	}) {
		return
	}
	if !Initialized() {
		applyCures()
	}
}

// applyCures leaves alone a variable that the user has set.
func applyCures() {
	for _, q := range Quirks() {
		if q.Variable != "" && os.Getenv(q.Variable) == "" {
			_ = os.Setenv(q.Variable, q.Value)
		}
	}
}

// WindowAlignment is what a window's address must be a multiple of. An allocated
// window's size must be one too, since the ranks of a host get neighbouring memory.
func WindowAlignment() int {
	if mpich4(Linked()) {
		return 16
	}
	return 1
}

// ExplainLoss gives a vague error of a call on comm the class of its cause, if
// that is a death or a revocation.
func ExplainLoss(comm Handle, err error) {
	if !ULFM() {
		return
	}
	vague := []errhandler.Class{errhandler.ErrOther, errhandler.ErrIntern, errhandler.ErrUnknown, errhandler.ErrInStatus, errhandler.ErrPending}
	var failure *errhandler.Error
	if !errors.As(err, &failure) || failure.Code == 0 || !slices.Contains(vague, failure.Class) {
		return
	}
	if dead, _ := Failed(comm, false); len(dead) > 0 {
		failure.Class = errhandler.ErrProcFailed
	} else if Revoked(comm) {
		failure.Class = errhandler.ErrRevoked
	}
}

// MeetBeforeFinalize is a barrier in the launcher, for all ranks or none. Over
// TCP, a rank that is still in another call answers a peer's farewell, and
// that peer then stops listening before this rank has sent its own.
func MeetBeforeFinalize() {
	fd, err := strconv.Atoi(os.Getenv("PMI_FD"))
	local := os.Getenv("MPI_LOCALNRANKS")
	if err != nil || !mpich40(Linked()) || local == "" || local == os.Getenv("PMI_SIZE") {
		return
	}
	if _, err := unix.Write(fd, []byte("cmd=barrier_in\n")); err != nil {
		return
	}
	for reply := []byte{0}; reply[0] != '\n'; {
		if n, err := unix.Read(fd, reply); n <= 0 && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// mpich40 is known to speak version 1 of the launcher's protocol.
func mpich40(l Library) bool {
	return mpich(l) && strings.HasPrefix(l.Version, "4.0") && !strings.Contains(l.Details, "--with-pmi")
}

// MustFreeWindows tells whether MPI_Finalize cannot cope with a leaked window.
func MustFreeWindows() bool { return mpich(Linked()) }

// MiscombinesInWindows tells whether the library gets op wrong in a window, where
// it takes no operation of ours.
func MiscombinesInWindows(op Op, element Type) bool {
	return (op == Min || op == Max) && element >= Uint8 && element <= Uint64 && mpich4(Linked())
}

// WindowCure says how to get a window over the user's memory from a library that refused one.
func WindowCure() string {
	if openMPI4(Linked()) {
		return "use Allocate, or run with OMPI_MCA_osc=sm,ucx on at least two ranks"
	}
	return "use Allocate"
}

// longestOpenMPIPath is safely under the 256-byte buffers in which Open MPI adds
// suffixes to a file's path.
const longestOpenMPIPath = 220

// LibraryPath spells path, whose folder is open as dir, so that MPI_File_open
// takes it literally. It fails if no spelling is short enough.
func LibraryPath(path string, dir uintptr) (string, bool) {
	if !strings.HasPrefix(path, "/") {
		path = "./" + path // Open MPI 4 fails on a name of one character.
	}
	if C.MPIGUARD_OPEN_MPI == 0 {
		if strings.Contains(path, ":") {
			path = "ufs:" + path
		}
		return path, true
	}
	if len(path) > longestOpenMPIPath {
		path = "/proc/self/fd/" + strconv.Itoa(int(dir)) + path[strings.LastIndex(path, "/"):]
	}
	return path, len(path) <= longestOpenMPIPath
}
