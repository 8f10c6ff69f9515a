package main

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/flight"
	"github.com/mpiguard/mpiguard/internal/param"
)

const (
	lookEvery = 100 * time.Millisecond
	// A launcher whose job is doomed gets TERM after the first of these, and KILL the second later.
	// Open MPI's takes up to two seconds to end a job by itself, and can crash on a TERM meanwhile.
	termAfter, killAfter = 2500 * time.Millisecond, 4 * time.Second
)

var (
	stopSignals  = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGXCPU}
	otherSignals = []os.Signal{unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT}
)

// supervisor starts the launcher, and stands between it and the user.
type supervisor struct {
	command []string
	dir     string
	input   *input
	signals chan os.Signal
	stopped bool
}

func newSupervisor(command []string, dir string) (*supervisor, error) {
	runtime.LockOSThread() // The launcher is told of this thread's end.
	s := &supervisor{command: command, dir: dir, signals: make(chan os.Signal, 16)}
	for _, sig := range slices.Concat(stopSignals, otherSignals) {
		if !signal.Ignored(sig) { // As under nohup.
			signal.Notify(s.signals, sig)
		}
	}
	signal.Ignore(unix.SIGTTIN) // In the background, a terminal's input then just ends.
	adoptOrphans()
	var err error
	s.input, err = openInput()
	return s, err
}

// askedToStop also takes the signals that came while there was no launcher.
func (s *supervisor) askedToStop() bool {
	for len(s.signals) > 0 {
		s.stopped = slices.Contains(stopSignals, <-s.signals) || s.stopped
	}
	return s.stopped
}

// attempt is one run of the launcher, after its end.
type attempt struct {
	// status is the launcher's, as a shell gives it, and signal the one that it died of, if any.
	status int
	signal syscall.Signal
	// ended says that it lingered, and that we ended it.
	ended      bool
	diedInInit bool
	dir        string
	// summary is nil without any record.
	summary *flight.Summary
}

func (s *supervisor) attempt(run param.Run) (*attempt, error) {
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Env = append(os.Environ(), param.Prefix+"REPORT_DIR="+s.dir, param.RunVariable+"="+string(run))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, launcherAttributes()
	stdin, release, err := s.input.fromTheStart()
	if err != nil {
		return nil, err
	}
	defer release()
	cmd.Stdin = stdin
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	a := &attempt{dir: s.dir, ended: s.watch(cmd, run), status: cmd.ProcessState.ExitCode()}
	if wait := cmd.ProcessState.Sys().(syscall.WaitStatus); wait.Signaled() {
		a.status, a.signal = flight.SignalStatus+int(wait.Signal()), wait.Signal()
	}
	endOrphans(cmd.Process.Pid)
	a.diedInInit = flight.DiedInInit(s.dir, run.Suffix())
	if job, found := s.records(run); found {
		a.summary = new(job.SummarizeEnded())
	}
	return a, nil
}

// records finds the attempt's latest job: the command may be a script that starts several.
func (s *supervisor) records(run param.Run) (flight.Job, bool) {
	jobs, _ := flight.Jobs(s.dir)
	for _, job := range slices.Backward(jobs) {
		if strings.HasSuffix(job.Name, run.Suffix()) {
			return job, true
		}
	}
	return flight.Job{}, false
}

// watch returns once the launcher has ended, and tells whether it had to be made to.
func (s *supervisor) watch(cmd *exec.Cmd, run param.Run) (ended bool) {
	exited, doomed := make(chan struct{}), make(chan bool)
	go func() { _ = cmd.Wait(); close(exited) }()
	go s.lookAtRecords(run, doomed, exited)
	var term, kill <-chan time.Time
	for {
		select {
		case <-exited:
			return ended
		case sig := <-s.signals:
			s.stopped = s.stopped || slices.Contains(stopSignals, sig)
			if _ = cmd.Process.Signal(sig); sig == unix.SIGTSTP {
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
			}
		case is := <-doomed:
			if term = nil; is {
				term = time.After(termAfter)
			}
		case <-term:
			say("the launcher, process %d, has outlasted its job, and is being ended", cmd.Process.Pid)
			ended, kill = true, time.After(killAfter)
			_ = cmd.Process.Signal(unix.SIGTERM)
		case <-kill:
			_ = cmd.Process.Kill()
		}
	}
}

// lookAtRecords tells of each change. It runs beside watch, since a file system can stall.
func (s *supervisor) lookAtRecords(run param.Run, doomed chan<- bool, exited <-chan struct{}) {
	for was := false; ; {
		began := time.Now()
		job, found := s.records(run)
		is := found && job.Doomed() || flight.DiedInInit(s.dir, run.Suffix())
		// With many hosts a look takes long, and must not keep the file system busy.
		news, next := doomed, time.After(max(lookEvery, 20*time.Since(began)))
		if is == was {
			news = nil
		}
		select {
		case <-exited:
			return
		case news <- is:
			was = is
		case <-next:
		}
	}
}
