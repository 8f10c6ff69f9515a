package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// This file ends an attempt's processes: a launcher that outlasts its job or the grace, and whatever a failed job leaves behind.

// forRanks lengthens a wait for a launcher, which needs longer to end more ranks. One that is killed
// too soon leaves ranks on other hosts, which would run beside the next attempt.
func forRanks(wait time.Duration, ranks int) time.Duration {
	const perRank = 500 * time.Microsecond
	return wait + time.Duration(ranks)*perRank
}

// ending is a launcher that gets TERM when it is due, and then KILL with all that it has started.
type ending struct {
	why            string
	due            time.Time
	started        []launcher.State
	termed, killed bool
}

// end has the launcher ended after the delay, unless that is planned already.
func (a *attempt) end(l launcher.Process, delay time.Duration, why string) {
	if a.endings[l] == nil && l.Alive() {
		a.endings[l] = &ending{why: why, due: time.Now().Add(delay)}
	}
}

// advanceEndings sends TERM to each launcher that is due, and KILL once it has gone or has had its time.
func (a *attempt) advanceEndings() {
	for l, e := range a.endings {
		switch {
		case e.killed || time.Now().Before(e.due) && !e.termed:
		case !e.termed && l.Alive():
			say("the launcher, process %d, %s, and is being ended", l.PID, e.why)
			e.termed, e.due, e.started = true, time.Now().Add(forRanks(deadline.Kill, a.ranks)), l.Descendants()
			l.Signal(unix.SIGTERM)
			l.Signal(unix.SIGCONT)
		case e.termed && (!l.Alive() || time.Now().After(e.due)):
			e.kill(l)
		}
	}
}

// kill also reaches the processes that the launcher had at its TERM, which may be orphans by now.
func (e *ending) kill(l launcher.Process) {
	if l.Alive() {
		e.started = append(e.started, l.Descendants()...)
	}
	l.Signal(unix.SIGKILL)
	for _, p := range e.started {
		p.Signal(unix.SIGKILL)
	}
	e.killed = true
}

// finishEndings kills what is left of the launchers that have gone on their TERM.
func (a *attempt) finishEndings() {
	for l, e := range a.endings {
		if e.termed && !e.killed {
			e.kill(l)
		}
	}
}

// commandWasEnded tells whether the command's status is our own doing.
func (a *attempt) commandWasEnded() bool {
	e := a.endings[a.process]
	return e != nil && e.termed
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

// awaitFinalRecords gives the sentinels of the ranks that have ended the time to list them, and their writers the time
// for the last copies. It tells whether those are made.
func (a *attempt) awaitFinalRecords() (recorded bool) {
	allEnd := func(name string, limit time.Duration) bool {
		isRunning := func(p launcher.State) bool { return !p.Ended && p.Name == name }
		return len(awaitNone(limit, func() []launcher.State { return ownChildren(isRunning) })) == 0
	}
	allEnd(launcher.SentinelName, deadline.Drain)
	return allEnd(launcher.WriterName, deadline.Folder)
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
		return append(left, ownChildren(func(p launcher.State) bool { return p.Exiting })...)
	})
	for _, p := range left {
		say("warning: process %d (%s) has outlived KILL", p.PID, p.Name)
	}
}

// awaitNone waits until list gives no process, and returns those that are still there at the limit.
func awaitNone(limit time.Duration, list func() []launcher.State) []launcher.State {
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		left := list()
		if len(left) == 0 || time.Since(began) > limit {
			return left
		}
	}
}
