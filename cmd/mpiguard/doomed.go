package main

import (
	"path/filepath"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// recordState is what the records of an attempt show at one moment.
type recordState struct {
	jobs       []jobState
	diedInInit bool
}

// jobState is that of one job. It is doomed if it can no longer end well.
type jobState struct {
	name             string
	doomed, finished bool
	// launcher is the id of its launcher, as a rank on this host knows it, or 0.
	launcher int
	size     int
}

func pollRecords(run flight.Run, states chan<- recordState, over <-chan struct{}) {
	for {
		began := time.Now()
		seen := recordState{diedInInit: run.DiedInInit()}
		for _, job := range run.Jobs() {
			seen.jobs = append(seen.jobs, jobState{job.Name, job.CannotSucceed(), job.Finished(), job.LauncherOn(report.Host()), job.Size()})
		}
		// With many hosts a look takes long, and must not keep the file system busy.
		pause := min(max(deadline.Look, 20*time.Since(began)), time.Minute)
		select {
		case states <- seen:
			time.Sleep(pause)
		case <-over:
			return
		}
	}
}

// ownerOf finds the launcher of a job that is seen for the first time, or gives the zero Process.
// A script may run other launchers beside that one, which must not be taken for it.
func (a *attempt) ownerOf(job jobState) launcher.Process {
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
func (a *attempt) endDoomed(seen recordState) {
	const why = "has outlasted its job"
	// Unlike isDirect, this excludes a script that has become a launcher, which may have run other jobs before.
	alone := launcher.IsProgram(filepath.Base(a.command[0]))
	for _, job := range seen.jobs {
		owner, known := a.owners[job.name]
		if !known {
			owner = a.ownerOf(job)
			a.noteNewJob(owner)
		}
		if alone {
			owner = a.process
		}
		a.owners[job.name], a.finished[owner] = owner, job.finished
		a.ranks = max(a.ranks, job.size)
		if job.doomed {
			a.end(owner, forRanks(deadline.Linger, a.ranks), why)
		}
	}
	if seen.diedInInit && alone {
		a.end(a.process, deadline.Linger, why)
	}
}
