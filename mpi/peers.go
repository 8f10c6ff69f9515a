package mpi

import (
	"log/slog"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/param"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/watchdog"
	"github.com/mpiguard/mpiguard/internal/wire"
)

// stallWarning is how long the first exchange may take before it says so.
const stallWarning = 10 * time.Second

// meetPeers makes the private communicator, and takes over rank 0's settings:
// a launcher may not pass the environment on to other hosts.
func (j *job) meetPeers() (err error) {
	if !j.Peers {
		return nil
	}
	defer time.AfterFunc(stallWarning, func() {
		abort.Warn("Init is still waiting for the other ranks; if some are not mpiguard programs, " +
			"set MPIGUARD_PEERS=off (peers=off), which must be equal on all ranks")
	}).Stop()
	j.stopNeighbourWatch = watchdog.WatchNeighbour(native.NeighbourToWatch())
	j.undo = append(j.undo, j.stopNeighbourWatch)
	if j.private, err = native.Dup(native.World()); err != nil {
		return err
	}
	j.undo = append(j.undo, func() {
		if j.adopted {
			_ = native.KindComm.Free(j.private)
		}
		native.MeetBeforeFinalize(j.endsEverywhere)
	})
	audit.Start(j.private)
	data, err := native.BroadcastBytes(j.private, wire.Encode(j.Values), 0)
	if err != nil {
		return err
	}
	first, err := wire.Decode[[]param.Value](data)
	if err != nil {
		return err
	}
	if err := j.Merge(first); err != nil {
		return err
	}
	return j.setDefaultHandlers()
}

func (j *job) startPoller(log *slog.Logger) error {
	if !j.Peers {
		return nil
	}
	threaded := []bool{native.ThreadLevel() == native.ThreadMultiple}
	if err := native.Combining(threaded, native.LogicalAnd).Run(j.private); err != nil || !threaded[0] {
		return err
	}
	peer.Start(peer.Config{Comm: j.private, Rank: world.Rank(), Size: world.Size(), Interval: j.PollInterval, Log: log, Died: event.Death})
	j.stopWatchdog = sync.OnceFunc(watchdog.Start(watchdog.Config{Size: world.Size(), Report: j.HangReport, Timeout: j.HangTimeout}))
	j.undo = append(j.undo, peer.Stop, j.stopWatchdog)
	return nil
}
