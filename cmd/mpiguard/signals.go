package main

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// Scripts ignore signals or die of them, and launchers turn them into a quick kill.
// So stops and warnings go to the ranks through the folder, and as real signals only if nobody takes them there.

// passedSignals are for the processes, and not for the program's handlers.
var passedSignals = []syscall.Signal{unix.SIGQUIT, unix.SIGTSTP, unix.SIGCONT}

// delivery is how far the posted signals have come in an attempt.
type delivery struct {
	toPost chan []syscall.Signal
	// taken is how many of them the ranks have been given. The others have waited since untakenSince.
	taken        int
	untakenSince time.Time
	// sent is how many each process has had as real signals.
	sent map[launcher.Process]int
	// firstSeen stands for a launcher's start, since its process may have been a shell before.
	firstSeen map[launcher.Process]time.Time
	// finished holds the launchers whose ranks have passed Finalize, and so take no signal.
	finished map[launcher.Process]bool
	// stoppedAt is when the first stop came, and scriptStopped says that it has been passed on to a script.
	stoppedAt     time.Time
	scriptStopped bool
}

func newDelivery() delivery {
	return delivery{
		toPost: make(chan []syscall.Signal, 1), untakenSince: time.Now(),
		sent: map[launcher.Process]int{}, firstSeen: map[launcher.Process]time.Time{}, finished: map[launcher.Process]bool{},
	}
}

func (a *attempt) noteLaunchers() []launcher.State {
	launchers := a.launchers()
	for _, l := range launchers {
		if a.firstSeen[l.Process].IsZero() {
			a.firstSeen[l.Process] = time.Now()
		}
	}
	return launchers
}

// postSignals writes each new list of signals to the folder, and tells how many the ranks have taken.
func postSignals(run flight.Run, toPost <-chan []syscall.Signal, taken chan<- int, over <-chan struct{}) {
	for ticks := time.Tick(deadline.Look); ; {
		select {
		case posted := <-toPost:
			run.Post(posted)
		case <-ticks:
		}
		select {
		case taken <- run.Taken():
		case <-over:
			return
		}
	}
}

// receive handles a signal that this process has got. A second stop cuts the grace short.
func (a *attempt) receive(sig syscall.Signal) {
	if a.taken >= len(a.posted) {
		a.untakenSince = time.Now()
	}
	a.remember(sig)
	if slices.Contains(passedSignals, sig) {
		a.pass(sig)
		return
	}
	select {
	case <-a.toPost: // The new list holds the old one.
	default:
	}
	a.toPost <- a.posted
	switch {
	case !exit.AsksToStop(sig):
		a.warnScript(sig)
	case a.stoppedAt.IsZero():
		a.noteLaunchers()
		a.stoppedAt = time.Now()
	case time.Since(a.stoppedAt) > deadline.Echo:
		// The user will wait no longer than the ranks need to hear of it.
		a.grace, a.scriptStopped = min(a.grace, time.Since(a.stoppedAt)+deadline.Receipt), false
	}
}

// pass sends sig as a terminal would, to the launchers and to a script around them.
func (a *attempt) pass(sig syscall.Signal) {
	for _, l := range a.launchers() {
		l.Signal(sig)
	}
	a.signalScript(sig)
	if sig == unix.SIGTSTP {
		launcher.Raise(unix.SIGSTOP)
	}
}

// warnScript passes a warning to a script that has a trap for it, as one does that submits the next job.
func (a *attempt) warnScript(sig syscall.Signal) {
	// A process that catches even VTALRM catches them all: to pass them on to the launcher,
	// or, in bash with a trap on EXIT, to run that and die. To timeout, ALRM means that time is up.
	command, _ := launcher.Find(a.process.PID)
	if !a.isDirect() && command.Name != "timeout" && a.process.Catches(sig) && !a.process.Catches(unix.SIGVTALRM) {
		a.process.Signal(sig)
	}
}

// untaken returns what matters of the signals that neither the ranks nor the process have had: a stop, or else a warning, or else 0.
func (a *attempt) untaken(p launcher.Process) syscall.Signal {
	rest := a.posted[min(max(a.taken, a.sent[p]), len(a.posted)):]
	if len(rest) == 0 {
		return 0
	}
	return rest[max(slices.IndexFunc(rest, exit.AsksToStop), 0)]
}

// signalUntaken sends real signals for those that no rank has taken from the folder in time.
func (a *attempt) signalUntaken(launchers []launcher.State) {
	if a.taken >= len(a.posted) || time.Since(a.untakenSince) < deadline.Receipt {
		return
	}
	for _, l := range launchers {
		a.signalLauncher(l)
	}
	sig := a.untaken(a.process)
	if len(launchers) > 0 || sig == 0 {
		return
	}
	if exit.AsksToStop(sig) {
		a.signalScript(sig) // No job is running that could save.
	} else {
		say("no rank has taken %s from %s yet; it stays there for the next job that starts", unix.SignalName(sig), a.run.Dir)
	}
	a.sent[a.process] = len(a.posted)
}

func (a *attempt) signalLauncher(l launcher.State) {
	asked := a.untaken(l.Process)
	isWarning := !exit.AsksToStop(asked)
	if asked == 0 || a.endings[l.Process] != nil || a.finished[l.Process] || isWarning && time.Since(a.firstSeen[l.Process]) < deadline.Startup {
		return
	}
	a.sent[l.Process] = len(a.posted)
	sig, target := asked, l.Process
	if isWarning {
		sig, target = unix.SIGUSR1, forwarderOfWarnings(l) // Of the warnings, only USR1 is passed on by every launcher.
	}
	outcome := "the launcher gets no signal instead, which could kill it or ranks that are no Go programs"
	if target.Alive() {
		target.Signal(sig)
		outcome = "the launcher gets " + unix.SignalName(sig) + " instead"
	}
	say("no rank has taken %s from %s, and %s; the hosts may not share that folder, or the job has peers=off, or has not passed Init",
		unix.SignalName(asked), a.run.Dir, outcome)
}

// forwarderOfWarnings returns the process that can pass USR1 on without harm, if there is
// one. A launcher that is a script dies of the signal, unlike the program inside.
func forwarderOfWarnings(l launcher.State) launcher.Process {
	for _, p := range append([]launcher.State{l}, l.Descendants()...) {
		waitsForIt := p.Name == "srun" // It has no handler, and takes its signals by sigwait.
		if launcher.IsProgram(p.Name) && (waitsForIt || p.Catches(unix.SIGUSR1)) && p.StartsGoPrograms() {
			return p.Process
		}
	}
	return launcher.Process{}
}

func (a *attempt) endAfterGrace(launchers []launcher.State) {
	if a.stoppedAt.IsZero() || time.Since(a.stoppedAt) < a.grace {
		return
	}
	for _, l := range launchers {
		a.end(l.Process, 0, "is still there after the time that -grace allows")
	}
	a.stopScript()
}

// noteNewJob keeps a script from going on with new work after a stop. The job itself finds the stop in the folder.
func (a *attempt) noteNewJob(owner launcher.Process) {
	began, seen := a.firstSeen[owner]
	if !a.stoppedAt.IsZero() && (!seen || began.After(a.stoppedAt)) {
		a.stopScript()
	}
}

// stopScript gives a script the user's own signal, and nothing harsher.
func (a *attempt) stopScript() {
	if !a.scriptStopped {
		a.signalScript(a.stopped)
	}
	a.scriptStopped = true
}
