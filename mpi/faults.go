package mpi

import (
	"fmt"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

func (j *job) readFaults() (err error) {
	if j.faults, err = inject.Parse(j.Inject); err != nil {
		return core.Refuse(errhandler.ErrArg, "setting inject (MPIGUARD_INJECT): %w", err)
	}
	return nil
}

// armFaults reads the setting inject again, since it is now the first peer's.
func (j *job) armFaults() error {
	if err := j.readFaults(); err != nil {
		return err
	}
	inject.Arm(j.faults, j.run.Attempt)
	return inject.FireIfDue(inject.Init)
}

// warnOfIdleFaults tells of the faults that were for this attempt or a later one, and that have fired on no rank.
func (j *job) warnOfIdleFaults() error {
	dead, speaks := j.events.Dead(), j.events.IsLowestAlive()
	for _, f := range j.faults {
		idle, err := j.vote(!f.Fired() && !slices.ContainsFunc(dead, f.Targets))
		if err != nil {
			return err
		}
		if !j.Peers { // Only its own rank knows.
			speaks = whoami.Rank() == max(f.Rank, 0)
		}
		if idle && speaks && (f.Attempt == inject.Every || f.Attempt >= j.run.Attempt) {
			report.Warn(fmt.Sprintf("the fault %q of the setting inject never fired", f.Text))
		}
	}
	return nil
}
