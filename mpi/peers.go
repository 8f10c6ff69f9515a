package mpi

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/param"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// initMessage is what the first peer tells the others at Init.
type initMessage struct {
	Settings []param.Value
	Job      string
	Run      flight.Run
}

// isFirst tells whether this rank speaks for all: the lowest peer, or with peers=off rank 0.
func (j *job) isFirst() bool { return whoami.Rank() == j.PeerList.First() }

// findPeers makes the private communicator, by calls in which no other rank takes part.
func (j *job) findPeers() error {
	rank, size, err := native.KindComm.Place(native.World())
	j.hasOthers = size > 1
	if err != nil || !j.Peers {
		return err
	}
	peers := j.PeerList
	if peers == nil {
		peers = peerlist.Range(0, size-1)
	}
	last := peers.Rank(peers.Len() - 1)
	switch {
	case last >= size:
		return core.Refuse(errhandler.ErrArg, "setting peers (MPIGUARD_PEERS) is %v, and rank %d is outside the world's 0..%d", peers, last, size-1)
	case !peers.Has(rank):
		return core.Refuse(errhandler.ErrArg, "setting peers (MPIGUARD_PEERS) is %v, which leaves out this rank, %d; list every rank that is an mpiguard program", peers, rank)
	}
	if err := j.compareWithNeighbours(peers, rank); err != nil {
		return err
	}
	if j.private, err = native.CreateGroup(peers.Runs(), native.AllPeers); err != nil {
		return err
	}
	peerlist.Use(peers, size)
	j.hasOthers = peers.Len() < size
	ending.At(ending.LeavePeers, func() {
		if j.adopted {
			_ = native.KindComm.Free(j.private)
		}
		if !j.hasOthers { // The launcher's barrier would wait for them too.
			native.MeetBeforeFinalize(j.endsEverywhere)
		}
	})
	return nil
}

// compareWithNeighbours finds lists that differ, from which the library would make a broken communicator, or none.
// A pair of ranks is a group on which both agree whatever their lists. All pairs meet in two rounds.
func (j *job) compareWithNeighbours(peers peerlist.List, rank int) error {
	own := peers.Index(rank)
	step := 1 - 2*(own%2)
	for _, index := range []int{own + step, own - step} {
		if index < 0 || index >= peers.Len() {
			continue
		}
		neighbour := peers.Rank(index)
		stopWarning := func() {}
		if neighbour < rank { // The lowest ranks may all be foreign, and then nobody else would speak.
			stopWarning = j.warnOfStall(0)
		}
		theirs, err := swapText(rank, neighbour, peers.String())
		stopWarning()
		if err != nil {
			return err
		}
		if theirs != peers.String() {
			return core.Refuse(errhandler.ErrNotSame, "setting peers (MPIGUARD_PEERS) stands for %v here and for %s on rank %d; it must be equal on all ranks", peers, theirs, neighbour)
		}
	}
	return nil
}

func swapText(rank, other int, text string) (string, error) {
	pair, err := native.CreateGroup(peerlist.Of(rank, other).Runs(), native.TwoPeers)
	if err != nil {
		return "", err
	}
	defer core.Discard(pair)
	lower, lowerErr := native.BroadcastBytes(pair, []byte(text), 0)
	higher, higherErr := native.BroadcastBytes(pair, []byte(text), 1)
	if other < rank {
		return string(lower), cmp.Or(lowerErr, higherErr)
	}
	return string(higher), cmp.Or(lowerErr, higherErr)
}

// nameProgram has reports name this rank's program, if the job has several.
func (j *job) nameProgram() error {
	number := native.AppNum()
	several := []bool{number > 0 || launcher.StartsSeveralPrograms() || peerlist.Foreign() != nil}
	if j.Peers {
		if err := native.Combine(j.private, several, native.LogicalOr); err != nil {
			return err
		}
	}
	if several[0] {
		whoami.NameProgram(number, filepath.Base(os.Args[0]))
	}
	return nil
}

// shareSettings takes over the first peer's settings: a launcher may not pass the environment on to other hosts.
func (j *job) shareSettings() error {
	if !j.Peers {
		return nil
	}
	data, err := native.BroadcastBytes(j.private, wire.Encode(initMessage{j.Values, flight.NewJob(time.Now(), os.Getpid()) + j.run.Suffix(), j.run}), 0)
	if err != nil {
		return err
	}
	first, err := wire.Decode[initMessage](data)
	if err != nil {
		return err
	}
	if err := j.Merge(first.Settings, j.PeerList.First()); err != nil {
		return err
	}
	// All ranks are here by now, so the first one's clock arrives at once.
	clock := []int64{time.Now().UnixNano()}
	if err := native.Broadcast(j.private, clock, 0); err != nil {
		return err
	}
	j.name, j.run, j.skew = first.Job, first.Run, time.Until(time.Unix(0, clock[0]))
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
	j.poller = peer.Start(peer.Config{Comm: j.private, Peers: peerlist.Peers(), Rank: world.Rank(), Interval: j.PollInterval, Log: log, Died: j.events.Death})
	ending.At(ending.StopPoller, j.poller.Stop)
	ending.At(ending.StopWatchdog, j.watchdog.Start(j.poller))
	return nil
}
