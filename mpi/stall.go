package mpi

import (
	"fmt"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/hang"
	"github.com/mpiguard/mpiguard/internal/launcher"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peerlist"
	"github.com/mpiguard/mpiguard/internal/report"
)

// The functions of this file stand in for the watchdog, before it starts and after it has stopped.

// stallWarning is how long Init may take before it says so.
const stallWarning = 10 * time.Second

func (j *job) watchStart() (stop func()) {
	const speakers = 8
	peers := j.PeerList
	stopWarning := ending.AfterRunning(stallWarning, func() {
		// The lowest ranks may all be foreign, so those next to a missing one speak too.
		if report.Rank() < peers.First()+speakers || j.awaitsNeighbour.Load() {
			report.Warn(stallOfInit(peers))
		}
	})
	if j.HangTimeout == 0 {
		return stopWarning
	}
	// A short timeout is meant for the program's calls, and starting MPI takes its time.
	stopTimeout := ending.AfterRunning(max(j.HangTimeout, stallWarning/2), func() {
		ending.Abort(exit.Hang, report.Format(stallOfInit(peers), nil), "hang_timeout")
	})
	return func() { stopWarning(); stopTimeout() }
}

// stallOfInit is given the setting's list, which is nil for on and off.
func stallOfInit(peers peerlist.List) string {
	text := "Init is still waiting for the other ranks"
	if peers != nil {
		text += fmt.Sprintf(" of the list %v", peers)
	}
	text += ": one may have ended before it, have another value of the setting peers, or not be an mpiguard program; "
	switch own, complete := launcher.RanksOfProgram(); {
	case !complete:
		text += fmt.Sprintf("list the ranks of the mpiguard programs in MPIGUARD_PEERS (on this host, this program has %v)", hang.RanksIn(own))
	case own.Len() < launcher.Current().Size:
		text += fmt.Sprintf("if no other program of the job uses mpiguard, set MPIGUARD_PEERS=%v (peers=%[1]v) on all its ranks", own)
	default:
		text += "MPIGUARD_PEERS must be equal on all ranks"
	}
	return text + "; peers=off does without the guards between ranks"
}

// watchEnd says once why Finalize takes long. The foreign ranks may have work left, so only their failure ends the job.
func (j *job) watchEnd() (stop func()) {
	launcher.Reword(strings.TrimSuffix(report.Format("ended inside Finalize", nil), "\n"))
	foreign := peerlist.Foreign()
	if foreign == nil {
		return func() {}
	}
	awaitsForeign.Store(true)
	if native.ULFM() {
		ending.At(ending.JudgeForeignEnds, event.WatchForeignEnds())
	}
	if j.HangReport == 0 || !j.isFirst() {
		return func() {}
	}
	return ending.AfterRunning(j.HangReport, func() {
		report.Warn(fmt.Sprintf("the peers have finished, and have waited in MPI_Finalize for %v; the foreign %v may still be working, or waiting for them",
			j.HangReport, hang.RanksIn(foreign)))
	})
}
