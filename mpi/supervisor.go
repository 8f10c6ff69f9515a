package mpi

import (
	"sync"

	"github.com/mpiguard/mpiguard/internal/process/ending"
)

// followSupervisor lets mpiguard run, if that has started the job, find its records and send it signals.
func (j *job) followSupervisor() {
	if !j.run.Supervised() {
		return
	}
	if j.isFirst() && j.ReportDir != "" {
		j.run.LinkRecords(j.name, j.ReportDir)
	}
	ending.At(ending.StopTakingSignals, j.events.TakeSignals(j.run, j.poller == nil && world.Size() > 1))
}

// savedHook returns the function that tells mpiguard run that this attempt has got further, or nil without that command.
func (j *job) savedHook() func() {
	if !j.run.Supervised() {
		return nil
	}
	return sync.OnceFunc(j.run.NoteSaved)
}
