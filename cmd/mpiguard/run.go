package main

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/param"
)

const (
	defaultRestarts = 3
	// mostRestartsFactor bounds the restarts of a job that keeps saving, as a multiple of -restarts.
	mostRestartsFactor = 5
	// A shell gives these for a command that cannot be started.
	statusNotExecutable, statusNotFound = 126, 127
)

func run(args []string) (status int, err error) {
	s := &supervisor{grace: deadline.Grace}
	flags := newFlags()
	flags.IntVar(&s.restarts, "restarts", defaultRestarts, "")
	flags.Func("grace", "", func(text string) (err error) {
		s.grace, err = param.Duration(text)
		if err != nil || s.grace < 0 {
			return errors.New("use a duration with a unit (ms, s, m or h), such as 90s")
		}
		return nil
	})
	if err := parse(flags, args); err != nil {
		return 0, err
	}
	s.command = flags.Args()
	switch {
	case s.restarts < 0:
		return 0, mistake("-restarts is %d; use 0 or more", s.restarts)
	case len(s.command) == 0:
		return 0, mistake("run takes the launcher's command, as in: mpiguard run -- mpirun -n 4 ./solver")
	}
	if err := s.prepare(); err != nil {
		return 1, err
	}
	dir, supplied, err := reportDir()
	if err != nil {
		return 0, err
	}
	last, err := s.runAttempts(dir)
	if supplied && last.status == 0 && !last.failed {
		_ = os.RemoveAll(dir)
	} else if supplied && os.Remove(dir) != nil {
		say("the records are in %s", dir)
	}
	return last.status, err
}

// runAttempts runs the command until no restart is needed or left, and returns the result of the last attempt.
func (s *supervisor) runAttempts(dir string) (jobResult, error) {
	allowed := s.restarts
	for run := (flight.Run{Dir: dir, ID: rand.Text()[:8], Attempt: 1}); ; run.Attempt++ {
		result, err := s.attempt(run)
		switch {
		case errors.Is(err, os.ErrPermission):
			return jobResult{status: statusNotExecutable}, err
		case err != nil:
			return jobResult{status: statusNotFound}, err
		}
		if result.saved && allowed/mostRestartsFactor < s.restarts {
			allowed++
		}
		switch {
		case !result.worthRestart || s.askedToStop():
			return result, nil
		case run.Attempt > allowed:
			say("no restart is left after attempt %d (status %d)", run.Attempt, result.status)
			return result, nil
		case !s.input.isWhole():
			say("the job cannot start again, since it has taken more than the %d MiB of standard input that are kept; redirect that from a file", inputLimit>>20)
			return result, nil
		}
		say("starting the job again, as attempt %d of %d", run.Attempt+1, uint(allowed)+1)
	}
}

// reportDir returns the setting report_dir. If that is empty, it supplies a new folder in the working one, which the hosts most likely share.
func reportDir() (dir string, supplied bool, err error) {
	settings, _, err := param.Load(nil)
	if err != nil {
		return "", false, err
	}
	dir, supplied = settings.ReportDir, settings.ReportDir == ""
	if supplied {
		dir, err = os.MkdirTemp(".", "mpiguard-reports-")
		if err != nil {
			dir, err = os.MkdirTemp("", "mpiguard-reports-")
		}
	}
	if err == nil {
		_ = os.MkdirAll(dir, 0o777) // If that fails, the job says so and goes on.
		dir, err = filepath.Abs(dir)
	}
	return dir, supplied, err
}
