package flight

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/hang"
)

// The statuses that tell kinds of failure apart.
const (
	HangStatus   = 3
	SignalStatus = 128
	// LostPeerStatus is that with which Open MPI 5 ends a rank whose connection is reset.
	LostPeerStatus = 14
)

// Stay is how long a rank waits between its report and its abort. Every live rank has a heartbeat in that time.
const Stay = 3 * Heartbeat

// FlushEvery is how often a rank writes its region to the disk, for readers on other hosts.
const FlushEvery = 10 * time.Second

// lifeTest returns a test of whether a rank that has not ended is still there. Only this
// host's clock can be trusted to the second, and only its files are always current.
func lifeTest() func(*rank) bool {
	here, _ := os.Hostname()
	now := time.Now()
	return func(k *rank) bool {
		if k.state != Running {
			return false
		}
		if k.Host == here {
			return now.Sub(k.alive) < 3*time.Second && !errors.Is(unix.Kill(k.pid, 0), unix.ESRCH)
		}
		return now.Sub(k.Time) < 3*FlushEvery
	}
}

func earliest(ranks []*rank, wanted func(*rank) bool) (first *rank) {
	for _, k := range ranks {
		if wanted(k) && (first == nil || cmp.Or(k.Time.Compare(first.Time), k.Rank-first.Rank) < 0) {
			first = k
		}
	}
	return first
}

// deaths lists the ranks that have ended without a word, or alone. Of each host's, only the first can be the cause.
func (r *reader) deaths(ends [][]end, anyReport bool) (all []int, firsts []*rank) {
	anyAbort := slices.ContainsFunc(slices.Concat(ends...), func(e end) bool { return e.how == "aborted" })
	for _, list := range ends {
		var onHost []*rank
		for _, e := range list {
			// One that aborts without a report is following another rank, if any has reported.
			// One that has finished was still inside MPI_Finalize.
			k := r.ranks[e.rank]
			if k != nil && (k.state == Dying || k.state == Running && (e.how != "aborted" || !anyReport) || k.state == Finished && !anyAbort) {
				k.Status, k.End = cmp.Or(k.Status, e.status), e.how
				all, onHost = append(all, e.rank), append(onHost, k)
			}
		}
		if len(onHost) > 0 {
			firsts = append(firsts, onHost[min(r.forgiven, len(onHost)-1)])
		}
	}
	return all, firsts
}

// firstDeath chooses among the hosts' first deaths. Heartbeats cannot order those that
// are close together, so there it goes by which is least likely to follow from another.
func firstDeath(firsts []*rank) *rank {
	first := earliest(firsts, func(*rank) bool { return true })
	for _, suspect := range []func(*rank) bool{(*rank).endedItself, func(k *rank) bool { return !k.mayHaveLostPeer() }} {
		if k := earliest(firsts, suspect); k != nil && k.Time.Sub(first.Time) < 2*Heartbeat {
			return k
		}
	}
	return first
}

func (k *rank) endedItself() bool {
	return k.state == Dying || k.End == "crashed" || k.End == "exited" && !k.mayHaveLostPeer()
}

func (k *rank) mayHaveLostPeer() bool {
	return k.End == "exited" && k.Status == LostPeerStatus || k.End == "collected" && k.InCall()
}

// diedBefore tells whether k's death came before a report. Between hosts, a death can
// give its peers an error or a crash at once, but a report leaves the others alive for Stay.
func (k *rank) diedBefore(reported *rank) bool {
	if k.Host != reported.Host {
		return k.Time.Before(reported.Time.Add(Heartbeat / 2))
	}
	return k.Time.Add(2 * Heartbeat).Before(reported.Time)
}

// judge finds the first cause. Ranks that outlive it report the launcher's TERM, or are killed.
func (r *reader) judge(s *Summary, ends [][]end, isAlive func(*rank) bool) {
	ranks := slices.Collect(maps.Values(r.ranks))
	reported := earliest(ranks, func(k *rank) bool { return k.state == Failed || k.state == Joining && k.Status < SignalStatus })
	signalled := earliest(ranks, func(k *rank) bool { return k.state == Joining })
	dead, firsts := r.deaths(ends, reported != nil || signalled != nil)
	died := firstDeath(firsts)
	silent := earliest(ranks, func(k *rank) bool { return (k.state == Running && !isAlive(k) || k.state == Dying) && k.End == "" })
	s.Dead, s.Repaired = hang.RanksOf(dead...), len(dead) > 0 && r.forgiven >= len(dead)
	s.Alive = slices.ContainsFunc(ranks, func(k *rank) bool { return k.End == "" && isAlive(k) })
	finished := slices.ContainsFunc(ranks, func(k *rank) bool { return k.state == Finished })

	var first *rank
	switch {
	case died != nil && !s.Repaired && (reported == nil || died.diedBefore(reported)):
		s.Outcome, first = Death, died
	case reported != nil:
		s.Outcome, first = reported.outcome(), reported
	case signalled != nil && (silent == nil || !silent.Time.Add(time.Second).Before(signalled.Time)):
		s.Outcome, first = Stopped, signalled
	case s.Alive:
		s.Outcome, first = StillRunning, silent
	case silent != nil && (!finished || r.forgiven == 0):
		s.Outcome, first = Silence, silent
	case finished:
		s.Outcome = Succeeded
	default:
		s.Outcome = Silence
	}
	if first != nil {
		s.First = &first.Culprit
	}
	if s.Outcome == Death && first.End == "crashed" {
		s.Outcome = Error
	}
	// A rank that takes too long to stop is killed.
	if first != nil && first.flags&AskedToStop != 0 && first.Cause == "" && (s.Outcome == Death || s.Outcome == Silence) {
		s.Outcome = Stopped
	}
}

// outcome is that of a rank that has given a report. The program itself may abort with any status.
func (k *rank) outcome() Outcome {
	switch {
	case k.Status == HangStatus && (k.state == Joining || strings.Contains(k.Cause, "hang_timeout")):
		return Hang
	case k.Status > SignalStatus && strings.HasPrefix(k.Cause, "SIG"):
		return Death
	}
	return Error
}
