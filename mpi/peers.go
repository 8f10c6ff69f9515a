package mpi

import (
	"log/slog"
	"os"
	"time"

	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/flight"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/param"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/watchdog"
	"github.com/mpiguard/mpiguard/internal/wire"
)

// greeting is what rank 0 tells the others at Init.
type greeting struct {
	Settings []param.Value
	Job      string
	Run      flight.Run
}

// meetPeers makes the private communicator, and takes over rank 0's settings:
// a launcher may not pass the environment on to other hosts.
func (j *job) meetPeers() (err error) {
	if !j.Peers {
		return nil
	}
	if j.private, err = native.Dup(native.World()); err != nil {
		return err
	}
	ending.At(ending.LeavePeers, func() {
		if j.adopted {
			_ = native.KindComm.Free(j.private)
		}
		native.MeetBeforeFinalize(j.endsEverywhere)
	})
	data, err := native.BroadcastBytes(j.private, wire.Encode(greeting{j.Values, flight.NewJob(time.Now(), os.Getpid()) + j.run.Suffix(), j.run}), 0)
	if err != nil {
		return err
	}
	first, err := wire.Decode[greeting](data)
	if err != nil {
		return err
	}
	if err := j.Merge(first.Settings); err != nil {
		return err
	}
	// All ranks are here by now, so rank 0's clock arrives at once.
	clock := []int64{time.Now().UnixNano()}
	if err := native.Broadcast(j.private, clock, 0); err != nil {
		return err
	}
	j.name, j.run, j.skew = first.Job, first.Run, time.Until(time.Unix(0, clock[0]))
	audit.Start(j.private, j.Check)
	return j.setDefaultHandlers()
}

func (j *job) startPoller(log *slog.Logger) error {
	if !j.Peers {
		return nil
	}
	threaded := []bool{native.ThreadLevel() == native.ThreadMultiple}
	if err := native.Combine(j.private, threaded, native.LogicalAnd); err != nil || !threaded[0] {
		return err
	}
	peer.Start(peer.Config{Comm: j.private, Rank: world.Rank(), Size: world.Size(), Interval: j.PollInterval, Log: log, Died: event.Death})
	ending.At(ending.StopPoller, peer.Stop)
	ending.At(ending.StopWatchdog, watchdog.Start(watchdog.Config{Size: world.Size(), Report: j.HangReport, Timeout: j.HangTimeout, Strict: j.Strict}))
	return nil
}
