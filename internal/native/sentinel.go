package native

// #include "lifecycle.h"
import "C"

import (
	_ "embed" // for the script
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/report"
)

// A shell, and not a fork of this process: it costs the same whatever the heap's
// size, keeps none of its memory, and is not taken for a rank by a debugger.
//
//go:embed sentinel.sh
var sentinelScript string

// StartSentinel starts the process that speaks for this rank if it ends without
// Finalize, which Go gives no way to notice from within. It adds an end
// within Init to earlyList, unless that is empty.
func StartSentinel(earlyList string) error {
	size, _ := report.LaunchedSize()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(ends[1]) }()
	const closed = ^uintptr(0)
	// It holds the output open: MPICH's launcher wakes at its end, and would collect the rank's status first.
	files := []uintptr{closed, uintptr(unix.Stdout), uintptr(unix.Stderr), uintptr(ends[1])}
	env := []string{"PATH=/usr/bin:/bin", "rank_pid=" + strconv.Itoa(os.Getpid()), "early_list=" + earlyList}
	if link, speaksPMI := launcherLink(); speaksPMI {
		files, env = append(files, uintptr(link)), append(env, "speaks_pmi=yes")
	}
	if step := report.SlurmStep(); step != "" {
		env = append(env, "slurm_step="+step, "PATH="+os.Getenv("PATH"))
		if configuration, given := os.LookupEnv("SLURM_CONF"); given {
			env = append(env, "SLURM_CONF="+configuration)
		}
	}
	if openMPI5(Linked()) {
		env = append(env, "launcher_pid="+ancestor("prterun"))
	}
	if toleratesExits() {
		roll := filepath.Join(os.Getenv("PMIX_SERVER_TMPDIR"), "mpiguard-"+os.Getenv("PMIX_NAMESPACE"))
		env = append(env, "roll="+roll, "size="+strconv.Itoa(size))
	}
	// In the rank's process group, it is killed with the rank when the job aborts. Under ULFM that would be too early.
	attributes := &syscall.ProcAttr{Dir: "/", Env: env, Files: files, Sys: &syscall.SysProcAttr{Setpgid: toleratesExits()}}
	shell, err := syscall.ForkExec("/bin/sh", []string{"mpiguard-sentinel", "-c", sentinelScript}, attributes)
	if err != nil {
		return errors.Join(fmt.Errorf("/bin/sh: %w", err), unix.Close(ends[0]))
	}
	C.mpiguard_keep_sentinel(C.int(ends[0]))
	// The shell leaves the watch to a child, so the program never meets it among its own.
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(shell, nil, 0, nil)
	}
	return nil
}

// BriefSentinel sets what the sentinel says if the rank ends.
func BriefSentinel(cause string) {
	C.mpiguard_tell_sentinel(cString("say " + report.Format(cause, nil)))
}

// HaveSentinelList has the sentinel append a line to the file if this rank ends without Finalize.
func HaveSentinelList(path string, rank int) {
	if !strings.Contains(path, "\n") {
		C.mpiguard_tell_sentinel(cString(fmt.Sprintf("rank %d\nlist %s\n", rank, path)))
	}
}

// TellSentinelStarted says that Init is over, so that under ULFM the others can do without this rank.
func TellSentinelStarted() { C.mpiguard_tell_sentinel(cString("started\n")) }

// DismissSentinel says that this rank may end from now on.
func DismissSentinel() {
	C.mpiguard_tell_sentinel(cString("finished\n"))
	C.mpiguard_keep_sentinel(-1)
}

// launcherLink is the socket on which the launcher speaks version 1 of PMI.
func launcherLink() (fd int, found bool) {
	fd, err := strconv.Atoi(os.Getenv("PMI_FD"))
	var stat unix.Stat_t
	return fd, err == nil && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFSOCK
}

// ancestor returns the id of the nearest ancestor process that has the name, or "".
func ancestor(name string) string {
	for pid := strconv.Itoa(os.Getppid()); ; {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil {
			return ""
		}
		if strings.Contains(string(stat), "("+name+")") {
			return pid
		}
		pid = strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))[1]
	}
}
