package mpi

import (
	"fmt"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// The functions of this file stand in for the watchdog, before it starts and after it has stopped.

const (
	// stallWarning is how long the Init of a small job may take before it says so.
	stallWarning = 10 * time.Second
	// nextSpeaker is the time after which the next of the lowest ranks says so too, since the first may be the missing one.
	nextSpeaker = 5 * time.Minute
)

// startAllowance is how much longer than a small job this one may take to start, by its size and its ranks on each core.
func startAllowance() time.Duration {
	const fewOnACore = 8
	l := launcher.Current()
	return deadline.ForSize(l.Size) + time.Duration(max(l.RanksOnHost/coresOnHost()-fewOnACore, 0))*time.Second
}

// warnOfStall gives Init's one line after the delay, unless stop is called.
func (j *job) warnOfStall(delay time.Duration) (stop func()) {
	peers := j.PeerList
	return ending.AfterRunning(stallWarning+startAllowance()+delay, func() { report.Warn(stallOfInit(peers)) })
}

func (j *job) watchStart() (stop func()) {
	peers, stopWarning := j.PeerList, func() {}
	place := whoami.Rank() - peers.First()
	if place >= 0 && place < ending.MostReports {
		stopWarning = j.warnOfStall(time.Duration(place) * nextSpeaker)
	}
	if j.HangTimeout == 0 {
		return stopWarning
	}
	// A short timeout is meant for the program's calls, and starting MPI takes its time.
	stopTimeout := ending.AfterRunning(max(j.HangTimeout, stallWarning/2+startAllowance()), func() {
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
	text += ", which may just be slow to start; if it never ends, one may have ended before it, have another value of the setting peers, or not be an mpiguard program; "
	own, complete := launcher.RanksOfProgram()
	switch {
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
	launcher.SetMessage(strings.TrimSuffix(report.Format("ended inside Finalize", nil), "\n"))
	foreign := peerlist.Foreign()
	if foreign == nil {
		return func() {}
	}
	j.awaitsForeign.Store(true)
	if native.ULFM() {
		ending.At(ending.CheckForeignEnds, j.events.WatchForeignEnds())
	}
	if j.HangReport == 0 || !j.isFirst() {
		return func() {}
	}
	return ending.AfterRunning(j.HangReport, func() {
		report.Warn(fmt.Sprintf("the peers have finished, and have waited in MPI_Finalize for %v; the foreign %v may still be working, or waiting for them",
			j.HangReport, hang.RanksIn(foreign)))
	})
}
