package mpi

import (
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/recorder"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// startRecorder gives nil if there is to be none. A failure waits for the poller, by which all ranks give one warning.
func (j *job) startRecorder(rank, size int) core.Observer {
	if j.ReportDir == "" || !j.Recorder || !j.Peers {
		return nil
	}
	r, err := recorder.Open(recorder.Config{Dir: j.ReportDir, Job: j.name, Rank: rank, Size: size, IsFirst: j.isFirst(), Skew: j.skew, Forgiven: j.events.Forgiven, Flags: j.flagsOfRank})
	j.recorderFailure = err
	if err != nil {
		return nil
	}
	if peerlist.Foreign() == nil {
		ending.At(ending.CloseRecorder, r.Close)
	} else {
		if j.isFirst() {
			flight.ListPeers(j.ReportDir, j.name, peerlist.Peers())
		}
		ending.At(ending.CloseRecorderLate, r.Close)
	}
	ending.SetEndHook(func(v ending.Termination, alone bool) {
		state := flight.Failed
		if alone {
			state = flight.Dying
		} else if v.Shared {
			state = flight.Joining
		}
		r.Mark(state, v.Cause, v.Actor+"\n"+v.Report)
	})
	return r
}

func (j *job) flagsOfRank() (flags flight.Flags) {
	if j.awaitsForeign.Load() {
		flags |= flight.AwaitsForeign
	}
	if native.ULFM() {
		flags |= flight.Tolerant
	}
	if j.events.AskedToStop() {
		flags |= flight.AskedToStop
	}
	return flags
}
