package event

import (
	"fmt"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// One rank's forgiveness counts for the whole job. The lowest live rank asks for
// it as the job runs, so that a lost job ends at once, and Finalize settles it.

// deathQuestion asks about a death, or spreads that it is forgiven: the rank that knows may die next.
type deathQuestion struct {
	Rank     int
	Forgiven bool
}

var deathSurvey = peer.NewSurvey("death", false, func(_ int, q deathQuestion) deathStatus {
	j := current.Load()
	if q.Forgiven {
		j.forgive(q.Rank)
	}
	return j.deathStatusOf(q.Rank)
}, slices.Max[[]deathStatus])

// IsLowestAlive tells whether all peers below this rank are dead. With peers=off it goes by all ranks.
func (j *Job) IsLowestAlive() bool {
	dead, below := slices.DeleteFunc(j.Dead(), peerlist.Foreign().Has), whoami.Rank()
	if peers := peerlist.Peers(); peers != nil {
		below = peers.Index(whoami.Rank())
	}
	deadBelow, _ := slices.BinarySearch(dead, whoami.Rank())
	return deadBelow == below
}

func (j *Job) abortUnlessForgiven(rank int) {
	for began := time.Now(); peer.Running(); time.Sleep(min(time.Since(began)/4, time.Second)) {
		answer, silent := deathSurvey.Ask(deathQuestion{Rank: rank})
		switch {
		case answer == forgiven:
			deathSurvey.Ask(deathQuestion{rank, true})
			return
		case answer == unforgiven && len(silent) == 0 && peer.Running():
			abortFor(rank)
		}
	}
}

func abortFor(rank int) {
	cause := fmt.Sprintf("unhandled event: %v: rank %d; no ulfm.Run has repaired that, and no handler of mpi.OnEvent has answered it", errhandler.ErrProcFailed, rank)
	ending.AbortTogether(exit.ByDeath.WithStatus(launcher.StatusOfDead(rank)), report.Format(cause, nil), defaultHandler())
}

// CheckDeaths aborts the job if a rank has died unforgiven. It is collective over the live ranks of private.
func (j *Job) CheckDeaths(private native.Handle) error {
	dead, err := native.AgreeOnDead(private)
	if err != nil {
		return err
	}
	foreign := peer.ForeignDead()
	for _, rank := range slices.Concat(dead, foreign) {
		j.raiseDeath(rank)
	}
	j.AwaitIdle()
	for _, rank := range dead {
		nobodyForgives, err := peer.Vote(private, j.deathStatusOf(rank) != forgiven)
		if err != nil {
			return err
		}
		if nobodyForgives {
			abortFor(rank)
		}
		j.forgive(rank)
	}
	return j.checkForeignDeaths(private, foreign)
}

// checkForeignDeaths goes by those that the lowest live peer knows of, since the peers cannot agree on a list of them.
func (j *Job) checkForeignDeaths(private native.Handle, dead []int) error {
	if peerlist.Foreign() == nil {
		return nil
	}
	// After the vote, all handlers have answered.
	if _, err := peer.Vote(private, true); err != nil || !j.IsLowestAlive() {
		return err
	}
	for _, rank := range dead {
		answer, _ := deathSurvey.Ask(deathQuestion{Rank: rank})
		if answer != forgiven {
			abortFor(rank)
		}
	}
	return nil
}

// CheckDeathsAlone is CheckDeaths with peers=off, for the deaths that this rank
// knows of. Where groups recover by themselves, it cannot tell what the others have repaired.
func (j *Job) CheckDeathsAlone() {
	dead, _ := native.Failed(native.World(), false)
	for _, rank := range dead {
		j.raiseDeath(rank)
	}
	j.AwaitIdle()
	j.deaths.Lock()
	inGroups := j.deaths.inGroups
	j.deaths.Unlock()
	for _, rank := range dead {
		if j.deathStatusOf(rank) != forgiven && !inGroups {
			abortFor(rank)
		}
	}
}
