//go:build !linux

package main

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Other systems only let us follow the launcher's process group.

func launcherAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func adoptOrphans() {}

func endOrphans(launcher int) { _ = unix.Kill(-launcher, unix.SIGKILL) }
