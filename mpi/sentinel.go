package mpi

import (
	"strings"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// A fork costs time in proportion to the heap, so a rank starts its sentinel before the program has filled that.
func init() {
	if launcher.Current().Kind != launcher.None {
		_ = launcher.StartSentinel(native.AsksForULFM()) // Init gets the same error.
	}
}

const insideInit = ", inside Init"

// sentinelLine is what the sentinel says if the rank ends now.
func sentinelLine(where string) string {
	return strings.TrimSuffix(report.Format("ended without Finalize"+where, nil), "\n")
}

// startSentinel also says how an abort reaches the other ranks, which is through the sentinel while MPI cannot be called.
func (j *job) startSentinel() error {
	launcher.CloseInheritedOnExec()
	err := launcher.StartSentinel(native.ULFM())
	if err != nil && j.isFirst() {
		report.Warn("an exit without Finalize may go unnoticed: " + err.Error())
	}
	where := insideInit
	if launcher.Current().Kind == launcher.Srun { // With the wrong flag, some libraries exit at once.
		where += " (" + srunAdvice() + ")"
	}
	launcher.Begin(sentinelLine(where), j.run.EarlyList())
	ending.SetAbortFuncs(ending.AbortFuncs{EndJob: launcher.EndJob, Relay: peer.Relay, SayAtExit: launcher.SetMessage})
	ending.At(ending.StopSentinel, func() {
		launcher.Finish()
		ending.SetAbortFuncs(ending.AbortFuncs{})
	})
	return nil
}

// joinLauncher lets aborts use the library, which has just started.
func joinLauncher() error {
	rank, size, err := native.KindComm.Place(native.World())
	launched := launcher.Current().Size
	if launched == 0 || launched == size {
		whoami.Identify(rank, size)
	}
	launcher.Join(sentinelLine(insideInit), rank, size, native.AbortFunction())
	return err
}
