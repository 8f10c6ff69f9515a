package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/flight"
)

// verdict is how an attempt has ended.
type verdict struct {
	status int
	// curable says that another attempt may end better.
	curable bool
	why     string
}

func (v verdict) print() {
	for line := range strings.Lines(v.why) {
		say("%s", strings.TrimSuffix(line, "\n"))
	}
}

func (a *attempt) judge() verdict {
	if a.diedInInit && !a.launcherWasStopped() {
		return verdict{max(a.status, 1), true, "a rank has died within Init"}
	}
	s := a.summary
	if s == nil || s.Size == 0 {
		return a.byLauncher("there is no record of the job")
	}
	unrepaired := len(s.Dead) > 0 && !s.Repaired
	// The first cause may lie with the ranks that have no record.
	if len(s.Missing) > 0 && !a.ended && (a.status != 0 || !unrepaired) {
		return a.byLauncher(fmt.Sprint("there is no record of ", s.Missing))
	}
	// Ranks finish together, so if one has, a silent one has only lost its recorder.
	if s.Outcome == flight.Succeeded || s.Outcome == flight.Silence && s.Finished > 0 && a.status == 0 {
		if sig := signalOf(a.status); sig != 0 && !isStop(sig) && !a.launcherWasStopped() {
			return verdict{a.status, true, "a rank has died after Finalize, of " + unix.SignalName(sig)}
		}
		return verdict{status: a.status}
	}
	v, first := verdict{why: s.String()}, cmp.Or(s.First, new(flight.Culprit))
	if v.status = first.Status; !a.ended {
		v.status = cmp.Or(v.status, a.status)
	}
	switch v.status = cmp.Or(v.status, 1); s.Outcome {
	case flight.Hang:
		v.curable = true
	case flight.Death, flight.Silence:
		v.curable = !a.exitedOnPurpose(first) && !a.launcherWasStopped()
	default:
	}
	return v
}

// exitedOnPurpose tells log.Fatal from a death. Where nobody can, it takes it for a death.
func (a *attempt) exitedOnPurpose(first *flight.Culprit) bool {
	if cmp.Or(first.Status, a.status) == flight.LostPeerStatus && (first.InCall() || first.End == "collected") {
		return false // That status is the library's, and may be a survivor's.
	}
	return first.End == "exited" || first.End == "collected" && !a.ended && a.status != 0 && signalOf(a.status) == 0
}

func (a *attempt) launcherWasStopped() bool {
	return !a.ended && (a.signal == unix.SIGKILL || a.signal != 0 && isStop(a.signal))
}

func isStop(sig syscall.Signal) bool { return slices.Contains(stopSignals, os.Signal(sig)) }

// signalOf returns the signal that a launcher's status stands for, or 0. MPICH's gives the bare number.
func signalOf(status int) syscall.Signal {
	const lastSignal = 64
	switch {
	case status > flight.SignalStatus && status <= flight.SignalStatus+lastSignal:
		return syscall.Signal(status - flight.SignalStatus)
	case status == int(unix.SIGKILL):
		return unix.SIGKILL
	}
	return 0
}

func (a *attempt) byLauncher(lack string) verdict {
	sig := signalOf(a.status)
	return verdict{
		status:  a.status,
		curable: (a.status == flight.HangStatus || sig != 0 && !isStop(sig)) && !a.launcherWasStopped(),
		why:     fmt.Sprintf("going by the launcher's status of %d alone, since %s in %s; the hosts may not share that folder, or Init was not reached", a.status, lack, a.dir),
	}
}
