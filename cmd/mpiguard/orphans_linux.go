package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// In a process group of its own, the launcher gets a terminal's signals once, from us.
func launcherAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGTERM}
}

// adoptOrphans makes every process that the launcher leaves behind a child of this one.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

const (
	// lastWords is how long they get to end by themselves: a sentinel has a line to write.
	lastWords = 200 * time.Millisecond
	// unkillable is when one must be stuck in the kernel.
	unkillable = 10 * time.Second
)

func endOrphans(int) {
	for began := time.Now(); time.Since(began) < unkillable; {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		if pid > 0 {
			continue
		}
		if time.Since(began) > lastWords {
			for _, child := range children() {
				_ = unix.Kill(child, unix.SIGKILL)
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
	say("warning: the processes %v have outlived KILL", children())
}

func children() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path)
		// The name may hold anything. The state and the parent follow it.
		if fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:])); len(fields) > 1 && fields[1] == strconv.Itoa(os.Getpid()) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}
