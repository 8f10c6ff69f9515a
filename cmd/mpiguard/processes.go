package main

import (
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// roots lists the command, and the attempt's orphans, which have its variable in their environments. The other children
// are none of the job's: a shell that has become this process leaves it its own, such as a logger.
func (a *attempt) roots() []launcher.State {
	return slices.DeleteFunc(launcher.Self().Children(), func(p launcher.State) bool {
		return p.Ended || p.Process != a.process && flight.RunOf(p.Environment()).Suffix() != a.run.Suffix()
	})
}

// launchers lists those of the attempt, but not the ones that they have started in turn.
func (a *attempt) launchers() (found []launcher.State) {
	for queue := a.roots(); len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; !launcher.IsProgram(p.Name) {
			queue = append(queue, p.Children()...)
		} else if !p.Ended {
			found = append(found, p)
		}
	}
	return found
}

// isDirect also notices a command that has become a launcher, as env does, or a script by exec.
func (a *attempt) isDirect() bool {
	now, _ := launcher.Find(a.process.PID)
	a.direct = a.direct || now.Process == a.process && launcher.IsProgram(now.Name)
	return a.direct
}

// signalScript signals a command that is no launcher, and its plain children, as a terminal does.
func (a *attempt) signalScript(sig syscall.Signal) {
	if a.isDirect() {
		return
	}
	for queue := a.roots(); len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; p.Group == a.process.PID && !launcher.IsProgram(p.Name) {
			queue = append(queue, p.Children()...)
			p.Signal(sig)
		}
	}
}

// collectOrphans waits for the children that have ended, apart from the command, which has a waiter of its own.
func collectOrphans(command launcher.Process) {
	for _, child := range launcher.Self().Children() {
		if child.Ended && child.PID != command.PID {
			_, _ = unix.Wait4(child.PID, nil, unix.WNOHANG, nil)
		}
	}
}

// leftovers lists what launchers have started and left behind: their daemons, the ranks, and the children of those.
func (a *attempt) leftovers() (left []launcher.State) {
	own := launcher.Current()
	for _, p := range a.roots() {
		l := launcher.Detect(p.Environment(), os.Getpid())
		if launcher.IsDaemon(p.Name) || l.Kind != launcher.None && (l.Kind != own.Kind || l.Step != own.Step) {
			left = append(append(left, p), p.Descendants()...)
		}
	}
	return left
}

// awaitLastWords gives the sentinels of the ranks that have ended the time to list them, and their writers the time
// for the last copies. It tells whether those are made.
func (a *attempt) awaitLastWords() (recorded bool) {
	named := func(name string) func() []launcher.State {
		return func() []launcher.State {
			return slices.DeleteFunc(launcher.Self().Children(), func(p launcher.State) bool { return p.Ended || p.Name != name })
		}
	}
	awaitNone(deadline.Drain, named(launcher.SentinelName))
	return len(awaitNone(deadline.Folder, named(launcher.WriterName))) == 0
}

// endLeftovers keeps the ranks of a failed job from running beside the next attempt.
func (a *attempt) endLeftovers() {
	left := awaitNone(deadline.Kill, func() []launcher.State {
		left := a.leftovers()
		for _, p := range left {
			p.Signal(unix.SIGKILL)
		}
		// A process loses its environment as it begins to exit, but holds its files and their locks until it has ended.
		collectOrphans(a.process)
		return append(left, slices.DeleteFunc(launcher.Self().Children(), func(p launcher.State) bool { return !p.Exiting })...)
	})
	for _, p := range left {
		say("warning: process %d (%s) has outlived KILL", p.PID, p.Name)
	}
}

// awaitNone returns the processes that are still there at the limit.
func awaitNone(limit time.Duration, list func() []launcher.State) []launcher.State {
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		if left := list(); len(left) == 0 || time.Since(began) > limit {
			return left
		}
	}
}
