package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/mpiguard/mpiguard/internal/param"
)

const defaultRestarts = 3

func run(args []string) (status int, err error) {
	flags := newFlags()
	restarts := flags.Int("restarts", defaultRestarts, "")
	if err := parse(flags, args); err != nil {
		return 0, err
	}
	switch {
	case *restarts < 0:
		return 0, usageError{fmt.Errorf("-restarts is %d; use 0 or more", *restarts)}
	case flags.NArg() == 0:
		return 0, usageError{errors.New("run takes the launcher's command, as in: mpiguard run -- mpirun -n 4 ./solver")}
	}
	dir, supplied, err := reportDir()
	if err != nil {
		return 0, err
	}
	defer func() {
		if supplied && status == 0 {
			_ = os.RemoveAll(dir)
		} else if supplied && os.Remove(dir) != nil {
			say("the records are in %s", dir)
		}
	}()
	s, err := newSupervisor(flags.Args(), dir)
	if err != nil {
		return 1, err
	}
	for id, number := rand.Text()[:8], 1; ; number++ {
		a, err := s.attempt(param.NewRun(id, number))
		if err != nil {
			return startStatus(err), err
		}
		v := a.judge()
		switch v.print(); {
		case !v.curable || s.askedToStop():
			return v.status, nil
		case number > *restarts:
			say("no restart is left after %d attempts (status %d)", number, v.status)
			return v.status, nil
		}
		say("starting the job again, as attempt %d of %d", number+1, *restarts+1)
	}
}

// reportDir supplies one in the working folder, which the hosts most likely share.
func reportDir() (dir string, supplied bool, err error) {
	settings, _, err := param.Load(nil)
	if err != nil {
		return "", false, err
	}
	if dir, supplied = settings.ReportDir, settings.ReportDir == ""; supplied {
		if dir, err = os.MkdirTemp(".", "mpiguard-reports-"); err != nil {
			dir, err = os.MkdirTemp("", "mpiguard-reports-")
		}
	}
	if err == nil {
		_ = os.MkdirAll(dir, 0o777) // If that fails, the job says so and goes on.
		dir, err = filepath.Abs(dir)
	}
	return dir, supplied, err
}

// startStatus is a shell's, for a command that cannot be started.
func startStatus(err error) int {
	if errors.Is(err, os.ErrPermission) {
		return 126
	}
	return 127
}
