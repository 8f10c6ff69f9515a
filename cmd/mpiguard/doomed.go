package main

import (
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// sight is what the records show.
type sight struct {
	jobs       []jobSight
	diedInInit bool
}

type jobSight struct {
	name             string
	doomed, finished bool
	// launcher is the id of its launcher, as a rank on this host knows it, or 0.
	launcher int
	size     int
}

func lookAtRecords(run flight.Run, sights chan<- sight, over <-chan struct{}) {
	for {
		began := time.Now()
		seen := sight{diedInInit: run.DiedInInit()}
		for _, job := range run.Jobs() {
			seen.jobs = append(seen.jobs, jobSight{job.Name, job.CannotSucceed(), job.Finished(), job.LauncherOn(report.Host()), job.Size()})
		}
		// With many hosts a look takes long, and must not keep the file system busy.
		pause := min(max(deadline.Look, 20*time.Since(began)), time.Minute)
		select {
		case sights <- seen:
			time.Sleep(pause)
		case <-over:
			return
		}
	}
}

// ownerOf is asked when a job is first seen. A script may run other launchers beside it, which must not be taken for its own.
func (a *attempt) ownerOf(job jobSight) launcher.Process {
	launchers := a.launchers()
	for _, l := range launchers {
		// A job that is well has a launcher, so a single one is that.
		if l.PID == job.launcher || job.launcher == 0 && len(launchers) == 1 && !job.doomed && !job.finished {
			return l.Process
		}
	}
	return launcher.Process{}
}

// endDoomed has the launcher of each job that can no longer end well ended, if it lingers.
func (a *attempt) endDoomed(seen sight) {
	const why = "has outlasted its job"
	// Unlike isDirect, this excludes a script that has become a launcher, which may have run other jobs before.
	alone := launcher.IsProgram(filepath.Base(a.command[0]))
	for _, job := range seen.jobs {
		if _, known := a.owners[job.name]; !known {
			a.owners[job.name] = a.ownerOf(job)
			a.noteNewJob(a.owners[job.name])
		}
		if alone {
			a.owners[job.name] = a.process
		}
		a.finished[a.owners[job.name]] = job.finished
		a.ranks = max(a.ranks, job.size)
		if job.doomed {
			a.end(a.owners[job.name], forRanks(deadline.Linger, a.ranks), why)
		}
	}
	if seen.diedInInit && alone {
		a.end(a.process, deadline.Linger, why)
	}
}

// forRanks lengthens a wait for a launcher, which needs longer to end more ranks. One that is killed
// too soon leaves ranks on other hosts, which would run beside the next attempt.
func forRanks(wait time.Duration, ranks int) time.Duration {
	const perRank = 500 * time.Microsecond
	return wait + time.Duration(ranks)*perRank
}

// ending is a launcher that gets TERM when it is due, and then KILL with all that it has started.
type ending struct {
	why     string
	due     time.Time
	started []launcher.State
	// termed and killed say which it has had.
	termed, killed bool
}

func (a *attempt) end(l launcher.Process, delay time.Duration, why string) {
	if a.endings[l] == nil && l.Alive() {
		a.endings[l] = &ending{why: why, due: time.Now().Add(delay)}
	}
}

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
