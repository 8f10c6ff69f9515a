package main

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// jobResult is how a job, or a whole attempt, has ended.
type jobResult struct {
	status int
	// failed says that a job has failed, whatever the status, and stopped that it was asked to stop.
	failed, stopped bool
	// worthRestart says that another attempt may end better, and saved that this one has got further.
	worthRestart, saved bool
	// deaths holds the rank that died first in each job that has lost one, or flight.UnknownRank.
	deaths []int
}

// firstDeath returns the rank to blame for the attempt, which is unknown if several jobs have lost one.
func (result jobResult) firstDeath() int {
	switch len(result.deaths) {
	case 0:
		return flight.NoDeath
	case 1:
		return result.deaths[0]
	}
	return flight.UnknownRank
}

// classify reports on every job of the attempt. A launcher's status is checked against its job's records, but a script's stands.
// Unless all is recorded, a job that has finished would seem to have fallen silent, so the status alone counts.
func (a *attempt) classify(recorded bool) jobResult {
	var jobs []flight.Job
	if recorded {
		jobs = a.run.Jobs()
	}
	var all, last jobResult
	switch {
	case !recorded:
		say("going by the command's status of %d alone, since the folder %s does not answer", a.status, a.run.Dir)
		all = resultOfStatus(a.status)
		last = all
	case a.run.DiedInInit():
		say("a rank has died within Init")
		all = jobResult{failed: true, worthRestart: true}
		last = jobResult{status: max(a.status, 1)}
	case len(jobs) == 0:
		all = a.byStatus("there is no record of the job")
		last = all
	}
	for i, job := range jobs {
		isLast := i == len(jobs)-1
		a.direct = a.direct || isLast && job.LauncherOn(report.Host()) == a.process.PID
		last = a.classifyJob(job.SummarizeEnded(), isLast, isLast && a.direct && !a.commandWasEnded())
		all.failed, all.stopped, all.worthRestart = all.failed || last.failed, all.stopped || last.stopped, all.worthRestart || last.worthRestart
		all.deaths = append(all.deaths, last.deaths...)
	}
	if exit.SignalOf(a.status) == unix.SIGPIPE {
		say("the command has ended by SIGPIPE, so nothing reads its output any more")
	}
	all.status = a.status
	if a.direct {
		all.status = cmp.Or(last.status, a.status)
	}
	if a.commandWasEnded() && a.stopped != 0 {
		all.status, all.failed = exit.StatusOf(a.stopped), true
	}
	all.worthRestart = all.worthRestart && all.status != 0 && !all.stopped && !a.commandWasStopped()
	return all
}

// classifyJob prints the summary of a job that has failed, and decides whether a restart can help.
// With isLast the command's status may be this job's, and with hasStatus it is that for certain.
func (a *attempt) classifyJob(s flight.Summary, isLast, hasStatus bool) jobResult {
	unrepaired := len(s.Dead) > 0 && !s.Repaired
	if s.Outcome == flight.Succeeded && len(s.Incomplete) > 0 && hasStatus && a.status != 0 && !s.ExitedLater {
		s.Outcome = flight.Silence // The launcher knows better: their host may have gone within Finalize.
	}
	switch {
	case s.Size == 0 && isLast:
		return a.byStatus("there is no record of the job")
	case len(s.Missing) > 0 && isLast && !a.commandWasEnded() && (a.status != 0 || !unrepaired):
		return a.byStatus(fmt.Sprint("there is no record of ", s.Missing)) // The first cause may lie with those ranks.
	case len(s.Foreign) > 0 && isLast && !a.commandWasEnded() && a.stopped == 0 && a.status != 0 && (s.MayBeForeign() || s.Outcome == flight.Succeeded):
		say("going by the launcher's status of %d, since the first cause may lie with the foreign %v", a.status, s.Foreign)
		return resultOfStatus(a.status)
	// Ranks finish together, so if one has, a silent one has only lost its recorder.
	case s.Outcome == flight.Succeeded || s.Outcome == flight.Silence && s.Finished > 0 && (a.status == 0 || !hasStatus):
		// A launcher that kills a rank's sentinel with it leaves only its own status to tell.
		sig := exit.SignalOf(a.status)
		if hasStatus && !s.ExitedLater && isDeadly(sig) {
			say("a rank has died after Finalize, of %s", unix.SignalName(sig))
			return jobResult{status: a.status, failed: true, worthRestart: true}
		}
		return jobResult{}
	}
	for line := range strings.Lines(s.String()) {
		say("%s", strings.TrimSuffix(line, "\n"))
	}
	first, status := cmp.Or(s.First, new(flight.FirstFailure)), 0
	if hasStatus {
		status = a.status
	}
	a.isRank = a.isRank || s.Size == 1 && first.PID == a.process.PID
	result := jobResult{status: cmp.Or(first.Status, status, 1), failed: true, stopped: s.Outcome == flight.Stopped}
	switch {
	// A crash of Go's runtime would come again, but a later attempt can give up the task that causes it.
	case s.Outcome == flight.Error && first.Journalled && first.CrashedInGo(), s.Outcome == flight.Death && !exitedOnPurpose(first, status):
		result.deaths = []int{first.Rank}
	case s.Outcome == flight.Silence && !exitedOnPurpose(first, status):
		result.deaths = []int{flight.UnknownRank}
	}
	result.worthRestart = s.Outcome == flight.Hang || result.deaths != nil
	return result
}

// exitedOnPurpose tells log.Fatal from a death, given the launcher's status or 0. Where nobody can, it takes it for a death.
func exitedOnPurpose(first *flight.FirstFailure, status int) bool {
	if cmp.Or(first.Status, status) == flight.LostPeerStatus && (first.InCall || first.How == launcher.Collected) {
		return false // That status is the library's, and may be a survivor's.
	}
	return first.How == launcher.Exited || first.How == launcher.Collected && status != 0 && signalOf(status) == 0
}

// commandWasStopped tells whether somebody else has ended the command on purpose, or has closed its output.
func (a *attempt) commandWasStopped() bool {
	return !a.commandWasEnded() && (a.signal == unix.SIGKILL && !a.isRank || exit.AsksToStop(a.signal) || exit.SignalOf(a.status) == unix.SIGPIPE)
}

// isDeadly tells a signal that kills a rank from one by which a user or a scheduler ends the job.
func isDeadly(sig syscall.Signal) bool {
	return sig != 0 && !exit.AsksToStop(sig) && sig != unix.SIGXCPU
}

// signalOf returns the signal that a launcher's status stands for, or 0. MPICH's gives the bare number.
func signalOf(status int) syscall.Signal {
	if status == int(unix.SIGKILL) {
		return unix.SIGKILL
	}
	return exit.SignalOf(status)
}

// byStatus classifies by the status alone, and says which records are lacking.
func (a *attempt) byStatus(lack string) jobResult {
	say("going by the launcher's status of %d alone, since %s in %s; the recorder may be off, the hosts may not share that folder, or Init was not reached", a.status, lack, a.run.Dir)
	return resultOfStatus(a.status)
}

func resultOfStatus(status int) jobResult {
	result := jobResult{status: status, failed: status != 0, worthRestart: status == exit.Hang.Status()}
	if isDeadly(signalOf(status)) {
		result.worthRestart, result.deaths = true, []int{flight.UnknownRank}
	}
	return result
}
