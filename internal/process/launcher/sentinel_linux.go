package launcher

// // The sentinel must not need the dynamic loader once it has discarded its memory.
// #cgo CFLAGS: -fno-plt
// #cgo LDFLAGS: -ldl -lpthread
// #include "plan.h"
import "C"

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
)

func plan() *C.mpiguard_plan { return C.mpiguard_the_plan }

var sentinel struct {
	once sync.Once
	err  error
}

// StartSentinel starts the process that will report this rank if it ends without Finalize, unless that is running. Until [Begin] it speaks
// only of a failure that the launcher would overlook. A fork costs time in proportion to the heap, so call it as early as can be.
// With ulfm, the library has fault tolerance switched on.
func StartSentinel(ulfm bool) error {
	sentinel.once.Do(func() { sentinel.err = startSentinel(Current(), ulfm) })
	return sentinel.err
}

func startSentinel(l Launch, ulfm bool) error {
	ms := func(d time.Duration) C.int { return C.int(d.Milliseconds()) }
	C.mpiguard_make_plan(C.mpiguard_deadlines{
		forward: ms(deadline.Forward), news: ms(deadline.News), drain: ms(deadline.Drain), unwind: ms(deadline.Unwind),
		abort: ms(deadline.Abort), stuck_launcher: ms(deadline.StuckLauncher), crash: ms(deadline.Crash),
		copy: ms(deadline.Copy), flush: ms(deadline.Flush),
	})
	plan().stage, plan().tolerant = C.MPIGUARD_LOADED, cBool(ulfm && l.Kind == OpenMPI5)

	var life [2]int
	if err := unix.Pipe2(life[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	fds := C.mpiguard_descriptors{life: C.int(life[0]), rank: openFolder(os.Getpid()), pidfd: -1, pmi: -1, launcher: -1, log: -1}
	orders, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		orders = [2]int{-1, -1}
	}
	fds.orders = C.int(orders[0])
	pidfd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err == nil {
		fds.pidfd = C.int(pidfd)
	}
	if l.speaksPMI() {
		fds.pmi = C.int(l.PMI)
	}
	above := Self().Ancestors()
	if fds.pmi >= 0 && l.Kind == Hydra && l.Size > 1 && len(above) > 0 && IsDaemon(above[0].Name) {
		store(plan().line[:], fmt.Sprintf("mpiguard: rank %d of %d: ended before Init", l.Rank, l.Size))
	}
	nearest := slices.IndexFunc(above, func(s State) bool { return s.Name == "prterun" || l.Kind == OpenMPI4 && IsProgram(s.Name) })
	if nearest >= 0 && l.IsOpenMPI() {
		pid := above[nearest].PID
		fds.launcher, fds.launcher_pid = openFolder(pid), C.int(pid)
		if l.Kind == OpenMPI5 {
			log, overwritten := openLog(pid)
			fds.log, fds.overwritten = C.int(log), cBool(overwritten)
		}
	}
	for _, fd := range append(openDescriptors(), life[1]) {
		fds.limit = max(fds.limit, C.int(fd)+1)
	}
	failure := C.mpiguard_start_sentinel(fds)
	for _, fd := range []C.int{fds.life, fds.rank, fds.pidfd, fds.orders, fds.launcher, fds.log} {
		_ = unix.Close(int(fd))
	}
	C.mpiguard_life = C.int(life[1])
	if failure != 0 {
		stopSentinel()
		_ = unix.Close(orders[1])
		return os.NewSyscallError("fork", syscall.Errno(failure))
	}
	if orders[1] >= 0 {
		connectWriter(orders[1])
	}
	return nil
}

func stopSentinel() {
	plan().stage = C.MPIGUARD_IDLE
	life := C.mpiguard_life
	C.mpiguard_life = -1
	_ = unix.Close(int(life))
}

func cBool(yes bool) C.int {
	if yes {
		return 1
	}
	return 0
}

// openFolder holds a process by its folder in /proc, which never comes to stand for another. It gives -1 if it cannot.
func openFolder(pid int) C.int {
	fd, _ := unix.Open(fmt.Sprint("/proc/", pid), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return C.int(fd)
}

// openLog returns the standard error of a process, or -1. It borrows the process's own descriptor, which shares its place in
// a plain file. Where the system forbids that, it opens the file anew, and the process may then write over what is added.
func openLog(pid int) (fd int, overwritten bool) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err == nil {
		defer func() { _ = unix.Close(pidfd) }()
		fd, err := unix.PidfdGetfd(pidfd, unix.Stderr, 0)
		if err == nil {
			return fd, false
		}
	}
	fd, _ = unix.Open(fmt.Sprintf("/proc/%d/fd/2", pid), unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	var place, flags int
	info, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/2", pid))
	_, _ = fmt.Sscanf(string(info), "pos: %d\nflags: %o", &place, &flags)
	return fd, hasType(fd, unix.S_IFREG) && flags&unix.O_APPEND == 0
}

func hasType(fd int, kind uint32) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == kind
}

func openDescriptors() (fds []int) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		fds = append(fds, fd)
	}
	return fds
}

// CloseInheritedOnExec keeps a child from holding the launcher's connections open.
func CloseInheritedOnExec() {
	for _, fd := range openDescriptors() {
		if fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}
