package native

// #include "shim.h"
import "C"

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// WindowAlignment is what a window's address must be a multiple of. An allocated
// window's size must be one too, since the ranks of a host get neighbouring memory.
func WindowAlignment() int {
	if has(C.MPIGUARD_MISALIGNS_WINDOWS) {
		return 16
	}
	return 1
}

// HasOneReceiveList tells whether receives on one communicator slow the messages of another.
func HasOneReceiveList() bool { return has(C.MPIGUARD_HAS_ONE_RECEIVE_LIST) }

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
	dead, _ := Failed(comm, false)
	if len(dead) > 0 {
		failure.Class = errhandler.ErrProcFailed
	} else if Revoked(comm) {
		failure.Class = errhandler.ErrRevoked
	}
}

// timeToFinishMaking is ample time for the other members to finish making a communicator.
const timeToFinishMaking = 50 * time.Millisecond

// AwaitMade returns once made, which is zero on a rank that is no member, is safe
// to revoke. It waits on the parent, since some members may have failed to get it.
func AwaitMade(parent, made Handle) error {
	err := Barrier(parent)
	if err != nil && made != 0 {
		time.Sleep(timeToFinishMaking)
		_ = Revoke(made) // Members that got past the barrier would wait for this one.
	}
	return err
}

// AwaitShrunk is AwaitMade for a parent that has lost ranks, on which only an agreement works.
func AwaitShrunk(parent Handle) error {
	_, err := AgreePlainly(parent, 0)
	return err
}

// MeetBeforeFinalize is a barrier in the launcher, which all ranks or none must call. MPI_Finalize asks each peer to disconnect.
// Over TCP, a rank stops listening once its own requests are answered, and a peer that asks later waits for ever.
// The barrier makes that rarer. If MPI ends next on every rank, it also shows that nothing is in flight, and the requests are left out.
func MeetBeforeFinalize(endsEverywhere bool) {
	met := has(C.MPIGUARD_HANGS_IN_DISCONNECT) && launcher.Barrier()
	if met && endsEverywhere {
		C.mpiguard_skips_disconnects = 1
	}
}

// MustFreeWindows tells whether MPI_Finalize cannot cope with a leaked window.
func MustFreeWindows() bool { return has(C.MPIGUARD_CRASHES_ON_LEAKS) }

// LosesWriteErrors tells whether a collective write may claim success on a full disk.
func LosesWriteErrors() bool { return has(C.MPIGUARD_LOSES_WRITE_ERRORS) }

// MiscombinesInWindows tells whether the library gets op wrong in a window, where
// it takes no operation of ours.
func MiscombinesInWindows(op Op, element Type) bool {
	return (op == Min || op == Max) && element.IsUnsigned() && has(C.MPIGUARD_SIGNS_UNSIGNED)
}

// FlavorOnOneHost is how to ask for a window whose ranks are all on one host.
func FlavorOnOneHost(flavor Flavor) Flavor {
	if flavor == WinAllocate && has(C.MPIGUARD_SHARES_WINDOW_FILES) && parameter(mcaPrefix+"osc_sm_backing_directory") != nil {
		return WinShared
	}
	return flavor
}

// WindowCure says how to get a window over the user's memory from a library that refused one.
func WindowCure() string {
	if openMPI4(Linked()) {
		return "use Allocate, or run with OMPI_MCA_osc=sm,ucx on at least two ranks"
	}
	return "use Allocate"
}

// WindowAcrossHostsCure says how to get a window from a library that makes none between hosts.
func WindowAcrossHostsCure() string {
	if openMPI(Linked()) {
		return "between hosts, try OMPI_MCA_osc=sm,ucx"
	}
	return "between hosts, try another transport"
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
	tooLong := func() bool { return has(C.MPIGUARD_SHORT_PATHS) && len(path) > longestOpenMPIPath }
	if tooLong() || MisreadsPath(path) {
		path = DescriptorPath(dir) + path[strings.LastIndex(path, "/"):]
	}
	return path, !tooLong()
}

// MisreadsPath tells whether the library would take a part of path for the name of a driver.
func MisreadsPath(path string) bool {
	return has(C.MPIGUARD_READS_PREFIXES) && strings.Contains(path, ":")
}

// DescriptorPath names an open file or folder. The library still finds its file system, and that one's driver.
func DescriptorPath(fd uintptr) string { return "/proc/self/fd/" + strconv.Itoa(int(fd)) }

// SharedMemoryFolder is where the library keeps the windows that the ranks of a host share.
func SharedMemoryFolder() string {
	if openMPI(Linked()) {
		return cmp.Or(configured(mcaPrefix+"osc_sm_backing_directory"), "/dev/shm")
	}
	return "/dev/shm"
}

// makingWindow is held while this process makes a window.
var makingWindow sync.Mutex

// TurnToMakeWindow is collective over comm, whose members all give one id. A rank that just
// waited for the lock could deadlock with one whose goroutines came in the other order.
func TurnToMakeWindow(comm Handle, id uint64) (done func(), err error) {
	if !has(C.MPIGUARD_MAKES_ONE_WINDOW_AT_A_TIME) {
		return func() {}, nil
	}
	pauses := rand.New(rand.NewPCG(id, 0))
	for longest := time.Millisecond; ; longest = min(2*longest, time.Second) {
		// Nobody holds the lock while a member is still on its way here.
		if err := Barrier(comm); err != nil {
			return nil, err
		}
		mine := makingWindow.TryLock()
		all := []bool{mine}
		err = Combine(comm, all, LogicalAnd)
		if err == nil && all[0] {
			return makingWindow.Unlock, nil
		}
		if mine {
			makingWindow.Unlock()
		}
		if err != nil {
			return nil, err
		}
		time.Sleep(time.Duration(pauses.Int64N(int64(longest))))
	}
}
