package main

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// ownChildren lists the children of this process that are wanted. Those include all orphans, since it adopts them.
func ownChildren(wanted func(launcher.State) bool) []launcher.State {
	return slices.DeleteFunc(launcher.Self().Children(), func(p launcher.State) bool { return !wanted(p) })
}

// roots lists the command, and the attempt's orphans, which have its variable in their environments. The other children
// are none of the job's: a shell that has become this process leaves it its own, such as a logger.
func (a *attempt) roots() []launcher.State {
	return ownChildren(func(p launcher.State) bool {
		return !p.Ended && (p.Process == a.process || flight.RunOf(p.Environment()).Suffix() == a.run.Suffix())
	})
}

// launchers lists the attempt's live launchers, but not the ones that they have started in turn.
func (a *attempt) launchers() (found []launcher.State) {
	for queue := a.roots(); len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if !launcher.IsProgram(p.Name) {
			queue = append(queue, p.Children()...)
		} else if !p.Ended {
			found = append(found, p)
		}
	}
	return found
}

// isDirect tells whether the command is a launcher itself. It also notices one that has become a launcher, as env does, or a script by exec.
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
		p := queue[0]
		if p.Group == a.process.PID && !launcher.IsProgram(p.Name) {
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
