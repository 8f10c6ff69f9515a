//go:build !linux

package main

import (
	"errors"
	"syscall"
)

func commandAttributes() *syscall.SysProcAttr { return nil }

func adoptOrphans() error { return errors.New("run needs Linux, as the ranks do") }
