package mpi

import (
	"fmt"

	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// agreeOnWrappers has all peers count foreign collectives, or none: otherwise their counts would differ in a correct job.
func (j *job) agreeOnWrappers() error {
	if j.hasOthers {
		interpose.CompareNone()
	}
	if !j.Peers {
		return nil
	}
	votes := []bool{interpose.Sees(), !interpose.Sees()}
	if err := native.Combine(j.private, votes, native.LogicalAnd); err != nil {
		return err
	}
	all, none := votes[0], votes[1]
	if !all {
		interpose.Stop()
	}
	if !all && !none && j.isFirst() {
		report.Warn("some ranks cannot see the MPI calls of foreign code, so no rank does: they are no progress, and are missing from reports")
	}
	return nil
}

// runFinalCallbacks runs the callbacks that foreign code has left for MPI_Finalize.
// It leaves them to an owner that goes on using MPI, and to Open MPI once it has begun with them.
func (f finalization) runFinalCallbacks() error {
	if !f.panicking && (!f.adopted || f.forOwner && native.Linked().Vendor != native.OpenMPI) {
		interpose.RunFinalCallbacks()
	}
	return nil
}

func (j *job) watchForeignAborts() error {
	stop, err := interpose.WatchAborts(j.reportForeignAbort)
	ending.At(ending.ReleaseAborts, stop)
	return err
}

func (j *job) reportForeignAbort(call interpose.Abort) {
	text := fmt.Sprintf("%v has called MPI_Abort with the code %d", call.Site, call.Code)
	dead := j.events.Dead()
	if len(dead) > 0 {
		text += fmt.Sprintf(", after the death of %v", hang.RanksOf(dead...))
	}
	// Like the library, it keeps the code's low byte for the status.
	ending.Abort(exit.ByError.WithStatus(call.Code&0xff), report.Format(text, call.Stack), "MPI_Abort")
}
