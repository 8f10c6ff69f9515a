package event

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/ending"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/launcher"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/peerlist"
	"github.com/mpiguard/mpiguard/internal/report"
)

// One rank's forgiveness counts for the whole job. The lowest live rank asks for
// it as the job runs, so that a lost job ends at once, and Finalize settles it.

// plea asks about a death, or spreads that it is forgiven: the rank that knows may die next.
type plea struct {
	Rank     int
	Forgiven bool
}

var pleas = peer.NewSurvey("death", false, func(_ int, p plea) standing {
	if p.Forgiven {
		Forgive(p.Rank)
	}
	return standingOf(p.Rank)
}, slices.Max[[]standing])

// judged holds the deaths that this rank has taken up.
var judged sync.Map

// IsLowestAlive tells whether all peers below this rank are dead. With peers=off it goes by all ranks.
func IsLowestAlive() bool {
	dead, below := slices.DeleteFunc(Dead(), peerlist.Foreign().Has), report.Rank()
	if peers := peerlist.Peers(); peers != nil {
		below = peers.Index(report.Rank())
	}
	deadBelow, _ := slices.BinarySearch(dead, report.Rank())
	return deadBelow == below
}

func startJudge() {
	if !IsLowestAlive() {
		return
	}
	for _, rank := range Dead() {
		if _, taken := judged.LoadOrStore(rank, true); !taken {
			go judge(rank)
		}
	}
}

func judge(rank int) {
	for began := time.Now(); peer.Running(); time.Sleep(min(time.Since(began)/4, time.Second)) {
		switch answer, silent := pleas.Ask(plea{Rank: rank}); {
		case answer == forgiven:
			pleas.Ask(plea{rank, true})
			return
		case answer == unwanted && len(silent) == 0 && peer.Running():
			abortFor(rank)
		}
	}
}

func abortFor(rank int) {
	cause := fmt.Sprintf("unhandled event: %v: rank %d; no ulfm.Run has repaired that, and no handler of mpi.OnEvent has answered it", errhandler.ErrProcFailed, rank)
	ending.AbortTogether(exit.ByDeath.WithStatus(launcher.StatusOfDead(rank)), report.Format(cause, nil), defaultHandler())
}

// JudgeDeaths aborts the job if a rank has died unforgiven. It is collective over the live ranks of private.
func JudgeDeaths(private native.Handle) error {
	dead, err := native.AgreeOnDead(private)
	if err != nil {
		return err
	}
	foreign := peer.ForeignDead()
	for _, rank := range slices.Concat(dead, foreign) {
		announce(rank)
	}
	AwaitCalm()
	for _, rank := range dead {
		nobodyForgives, err := peer.Vote(private, standingOf(rank) != forgiven)
		if err != nil {
			return err
		}
		if nobodyForgives {
			abortFor(rank)
		}
		Forgive(rank)
	}
	return judgeForeignDeaths(private, foreign)
}

// judgeForeignDeaths goes by those that the lowest live peer knows of, since the peers cannot agree on a list of them.
func judgeForeignDeaths(private native.Handle, dead []int) error {
	if peerlist.Foreign() == nil {
		return nil
	}
	// After the vote, all handlers have answered.
	if _, err := peer.Vote(private, true); err != nil || !IsLowestAlive() {
		return err
	}
	for _, rank := range dead {
		if answer, _ := pleas.Ask(plea{Rank: rank}); answer != forgiven {
			abortFor(rank)
		}
	}
	return nil
}

// JudgeDeathsAlone is JudgeDeaths with peers=off, for the deaths that this rank
// knows of. Where groups recover by themselves, it cannot tell what the others have repaired.
func JudgeDeathsAlone() {
	dead, _ := native.Failed(native.World(), false)
	for _, rank := range dead {
		announce(rank)
	}
	AwaitCalm()
	deaths.Lock()
	inGroups := deaths.inGroups
	deaths.Unlock()
	for _, rank := range dead {
		if standingOf(rank) != forgiven && !inGroups {
			abortFor(rank)
		}
	}
}
