package main

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// supervisor starts the command, and stands between it and the user.
type supervisor struct {
	command  []string
	restarts int
	grace    time.Duration

	input   *input
	signals chan os.Signal
	// posted are the warnings and stops so far, which every attempt gets.
	posted []syscall.Signal
	// stopped is the first request to stop, if there has been one.
	stopped syscall.Signal
	// deaths holds the rank that died first in each attempt so far, from which tasks.Map learns which task to blame.
	deaths []int
}

func (s *supervisor) prepare() error {
	runtime.LockOSThread() // The command is told of this thread's end.
	s.signals = make(chan os.Signal, 16)
	for _, sig := range slices.Concat(exit.EventSignals, passedSignals) {
		if !signal.Ignored(sig) { // As under nohup.
			signal.Notify(s.signals, sig)
		}
	}
	signal.Ignore(unix.SIGTTIN) // In the background, a terminal's input then just ends.
	s.input = openInput(min(s.restarts, 1) * inputLimit)
	return adoptOrphans()
}

// askedToStop tells whether a stop has come. It first takes the signals that have come while there was no attempt.
func (s *supervisor) askedToStop() bool {
	for len(s.signals) > 0 {
		s.remember((<-s.signals).(syscall.Signal))
	}
	return s.stopped != 0
}

// remember keeps a warning or a stop, so that later attempts get it too.
func (s *supervisor) remember(sig syscall.Signal) {
	if slices.Contains(exit.EventSignals, sig) {
		s.posted = append(s.posted, sig)
	}
	if s.stopped == 0 && exit.AsksToStop(sig) {
		s.stopped = sig
	}
}

// attempt is one run of the command, which is a launcher, or a script that starts any number of them.
type attempt struct {
	*supervisor
	run flight.Run
	delivery

	process launcher.Process
	// direct says that the command is a launcher itself, and isRank that it is a job's only rank, with no launcher.
	direct, isRank bool
	// owners holds the launcher of each job that has been seen. It is the zero Process where that is in doubt.
	owners map[string]launcher.Process
	// ranks is the size of the largest job that has been seen.
	ranks   int
	endings map[launcher.Process]*ending

	// status is the command's, as a shell gives it, and signal the one that it died of, if any.
	status int
	signal syscall.Signal
}

// attempt runs the command once. It returns an error only if that cannot be started.
func (s *supervisor) attempt(run flight.Run) (jobResult, error) {
	defer run.Remove()
	run.Post(s.posted)
	run.PostDeaths(s.deaths)
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Env = slices.Concat(os.Environ(), run.Environment(), launcher.KeepPagesEnvironment(os.Getenv, s.command[0]))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, commandAttributes()
	stdin, release, err := s.input.fromTheStart()
	if err != nil {
		return jobResult{}, err
	}
	defer release()
	cmd.Stdin = stdin
	if err := cmd.Start(); err != nil {
		return jobResult{}, err
	}
	command, _ := launcher.Find(cmd.Process.Pid)
	a := &attempt{
		supervisor: s, run: run, delivery: newDelivery(), owners: map[string]launcher.Process{}, endings: map[launcher.Process]*ending{},
		process: command.Process, direct: launcher.IsProgram(filepath.Base(s.command[0])),
	}
	a.watch(cmd)
	result := a.finish(cmd)
	s.deaths = append(s.deaths, result.firstDeath())
	return result, nil
}

// finish classifies an attempt whose command has ended, and clears away its processes so that another can start.
func (a *attempt) finish(cmd *exec.Cmd) jobResult {
	a.status = cmd.ProcessState.ExitCode()
	wait := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if wait.Signaled() {
		a.status, a.signal = exit.StatusOf(wait.Signal()), wait.Signal()
	}
	a.finishEndings()
	result := a.classify(a.awaitFinalRecords())
	if result.failed {
		a.endLeftovers()
	}
	result.saved = a.run.Saved()
	return result
}

// watch returns once the command has ended, and every launcher that it has started.
// It leaves all work on the folder to other goroutines, since a file system can stall.
func (a *attempt) watch(cmd *exec.Cmd) {
	exited, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	go func() { _ = cmd.Wait(); close(exited) }()
	states, taken := make(chan recordState), make(chan int)
	go pollRecords(a.run, states, over)
	go postSignals(a.run, a.toPost, taken, over)
	for ticks := time.Tick(deadline.Look); exited != nil || len(a.launchers()) > 0; {
		select {
		case <-exited:
			exited = nil
		case sig := <-a.signals:
			a.receive(sig.(syscall.Signal))
		case seen := <-states:
			a.endDoomed(seen)
		case a.taken = <-taken:
		case <-ticks:
			collectOrphans(a.process)
			launchers := a.noteLaunchers()
			a.signalUntaken(launchers)
			a.endAfterGrace(launchers)
			a.advanceEndings()
		}
	}
}
