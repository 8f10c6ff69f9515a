package main

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// In a process group of its own, the command gets no signal from the terminal, which would bypass the ranks' time to save.
func commandAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGTERM}
}

// adoptOrphans makes every process that a launcher leaves behind a child of this one, so that it can be found.
func adoptOrphans() error {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	return nil
}
