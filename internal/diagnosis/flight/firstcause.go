package flight

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/process/deadline"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// LostPeerStatus is that with which Open MPI 5 ends a rank whose connection is reset.
const LostPeerStatus = 14

// aliveTest returns a test of whether a rank that has not ended is still there. Only this
// host's clock can be trusted to the second, and only its files are always current.
func aliveTest() func(*rank) bool {
	here, _ := os.Hostname()
	now := time.Now()
	return func(k *rank) bool {
		if k.state != Running {
			return false
		}
		if k.Host == here {
			process, found := launcher.Find(k.PID)
			return now.Sub(k.alive) < 3*time.Second && found && !process.Ended
		}
		return now.Sub(k.Time) < 3*deadline.Flush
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

// deaths lists the ranks that have ended without a report, or alone under ULFM. It also returns
// each host's first death that the job has not got over, since only one of those can be the cause.
func (r *reader) deaths(ends [][]end, anyHasReported bool) (all []int, firsts []*rank) {
	// After any of these, the launcher kills the ranks that have finished.
	onPurpose := slices.ContainsFunc(slices.Concat(ends...), func(e end) bool {
		return e.how == launcher.Aborted || e.how == launcher.ExitedLater || e.how == launcher.KilledLater && exit.AsksToStop(exit.SignalOf(e.status))
	})
	for _, list := range ends {
		var onHost []*rank
		for _, e := range list {
			// One that aborts without a report is following another rank, if any has reported.
			k := r.ranks[e.rank]
			if k != nil && (k.state == Dying || k.state == Running && (e.how != launcher.Aborted || !anyHasReported) || k.state == Finished && !onPurpose) {
				k.noteEnd(e)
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
		k := earliest(firsts, suspect)
		if k != nil && k.Time.Sub(first.Time) < 2*Heartbeat {
			return k
		}
	}
	return first
}

func (k *rank) noteEnd(e end) {
	k.Status, k.How, k.End = cmp.Or(k.Status, e.status), e.how, endWords[e.how]
	if e.how == launcher.OutOfMemory {
		k.Cause = "out of memory"
	}
}

// CrashedInGo tells whether Go's runtime has ended the rank.
func (k *FirstFailure) CrashedInGo() bool {
	return k.How == launcher.Crashed || k.How == launcher.OutOfMemory
}

func (k *rank) endedItself() bool {
	return k.state == Dying || k.CrashedInGo() || k.How == launcher.Exited && !k.mayHaveLostPeer()
}

func (k *rank) mayHaveLostPeer() bool {
	return k.How == launcher.Exited && k.Status == LostPeerStatus || k.How == launcher.Collected && k.InCall
}

// diedBefore tells whether k's death came before a report. Between hosts and under ULFM, a death can
// give its peers an error or a crash at once, but a report leaves the others alive for some heartbeats.
func (k *rank) diedBefore(reported *rank) bool {
	if k.Host != reported.Host || k.flags&Tolerant != 0 {
		return k.Time.Before(reported.Time.Add(Heartbeat / 2))
	}
	return k.Time.Add(2 * Heartbeat).Before(reported.Time)
}

// inferFinished marks the ranks that have finished, though their records stop before that.
// Without ULFM, one rank gets through Finalize only if all do.
func (r *reader) inferFinished(ranks []*rank, isAlive func(*rank) bool) {
	if !slices.ContainsFunc(ranks, func(k *rank) bool { return k.state == Finished && k.flags&Tolerant == 0 }) {
		return
	}
	for _, k := range ranks {
		if k.state == Running && k.flags&AwaitsForeign == 0 && !isAlive(k) {
			k.state, r.inferred = Finished, append(r.inferred, k.Rank)
		}
	}
}

// findFirstCause sets the summary's outcome, and the rank with which a failure began. The ranks
// that outlive that one report the launcher's TERM or are killed, and must not be taken for the cause.
func (r *reader) findFirstCause(s *Summary, ends [][]end, isAlive func(*rank) bool) {
	ranks := slices.Collect(maps.Values(r.ranks))
	r.inferFinished(ranks, isAlive)
	s.Incomplete = hang.RanksOf(r.inferred...)
	reported := earliest(ranks, func(k *rank) bool { return k.state == Failed || k.state == Joining && k.reason != exit.BySignal })
	signalled := earliest(ranks, func(k *rank) bool { return k.state == Joining })
	dead, firsts := r.deaths(ends, reported != nil || signalled != nil)
	died := firstDeath(firsts)
	silent := earliest(ranks, func(k *rank) bool { return (k.state == Running && !isAlive(k) || k.state == Dying) && k.How == 0 })
	s.Dead, s.Repaired = hang.RanksOf(dead...), len(dead) > 0 && r.forgiven >= len(dead)
	s.Alive = slices.ContainsFunc(ranks, func(k *rank) bool { return k.How == 0 && isAlive(k) })
	finished := slices.ContainsFunc(ranks, func(k *rank) bool { return k.state == Finished })

	var first *rank
	switch {
	// Such a rank has no handler left that could report the signal.
	case died != nil && reported == nil && died.state == Running && died.flags&AwaitsForeign != 0 && exit.AsksToStop(exit.SignalOf(died.Status)):
		s.Outcome = Stopped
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
	if s.Outcome == Hang {
		// A rank whose cleanup has given way to the hang may then have exited with the error that caused it, or gone on with its panic.
		k := r.firstToExitAfterReport(ends)
		if k != nil {
			s.Outcome, first = Error, k
		}
	}
	s.ExitedLater = slices.ContainsFunc(slices.Concat(ends...), func(e end) bool { return e.how == launcher.ExitedLater })
	if first != nil {
		s.First = &first.FirstFailure
	}
	if s.Outcome == Death && first.CrashedInGo() {
		s.Outcome = Error
	}
	// A rank that takes too long to stop is killed.
	if first != nil && first.flags&AskedToStop != 0 && first.reason == 0 && (s.Outcome == Death || s.Outcome == Silence) {
		s.Outcome = Stopped
	}
}

func (r *reader) firstToExitAfterReport(ends [][]end) *rank {
	for _, e := range slices.Concat(ends...) {
		k := r.ranks[e.rank]
		if k != nil && (k.state == Joining && e.how == launcher.Exited && e.status != 0 || e.how == launcher.Crashed) {
			k.Status = 0
			k.noteEnd(e)
			return k
		}
	}
	return nil
}

// outcome returns that of a job which this rank has ended with a report.
func (k *rank) outcome() Outcome {
	switch k.reason {
	case exit.ByHang:
		return Hang
	case exit.ByCrash, exit.ByDeath:
		return Death
	}
	return Error
}
