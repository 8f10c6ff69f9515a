package native

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
)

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

// activation is ample time for the other members to finish making a communicator.
const activation = 50 * time.Millisecond

// AwaitMade returns once made, which is zero on a rank that is no member, is safe
// to revoke. It waits on the parent, since some members may have failed to get it.
func AwaitMade(parent, made Handle) error {
	err := (&Collective{Pattern: Barrier}).Run(parent)
	if err != nil && made != 0 {
		time.Sleep(activation)
		_ = Revoke(made) // Members that got past the barrier would wait for this one.
	}
	return err
}

// AwaitShrunk is AwaitMade for a parent that has lost ranks, on which only an agreement works.
func AwaitShrunk(parent Handle) error {
	_, err := Agree(parent, 0)
	return err
}

// MeetBeforeFinalize is a barrier in the launcher, for all ranks or none. Over
// TCP, a rank stops listening once its own farewells are answered, and a later
// peer waits for ever for an answer to its. The barrier makes that rarer. If MPI
// ends next on every rank, it also shows that nothing is in flight, so the
// farewells are left out.
func MeetBeforeFinalize(endsEverywhere bool) {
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
	if endsEverywhere {
		C.mpiguard_skip_farewells()
	}
}

// NeighbourToWatch is the process id of the next rank on this host, if the
// launcher may overlook its end, or else zero. Where a rank is its host's last,
// the launcher always notices.
func NeighbourToWatch() int {
	parent := fmt.Sprint("/proc/", os.Getppid())
	if name, _ := os.ReadFile(parent + "/comm"); !mpich(Linked()) || string(name) != "hydra_pmi_proxy\n" {
		return 0
	}
	children, _ := os.ReadFile(fmt.Sprint(parent, "/task/", os.Getppid(), "/children"))
	ranks := strings.Fields(string(children))
	own := slices.Index(ranks, strconv.Itoa(os.Getpid()))
	if own < 0 || len(ranks) == 1 {
		return 0
	}
	next, _ := strconv.Atoi(ranks[(own+1)%len(ranks)])
	return next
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
