package event

import (
	"fmt"
	"maps"
	"slices"
	"sync"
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

// deathStatus is what one rank has to say of a death. Of all ranks' answers, the highest counts.
type deathStatus int

const (
	unforgiven deathStatus = iota // its handlers have passed, and no recovery holds the dead rank
	undecided                     // its handlers are yet to be asked, or a recovery is under way
	forgiven
)

// Recovery is a ulfm.Run in progress.
type Recovery struct {
	job     *Job
	members []int32
	died    func(Event)
}

// deathRecord is what this rank knows of dead ranks, by their world ranks.
type deathRecord struct {
	sync.Mutex
	recoveries map[*Recovery]bool
	// known holds the deaths that have been raised as events, with the handlers' answer.
	known    map[int]deathStatus
	forgiven map[int]bool
	// inGroups says that a recovery has held only a part of the world.
	inGroups bool
}

// BeginRecovery calls died for each death, before the handlers and without
// waiting for them. Until End, the deaths of members do not end the job, and a crash ends this rank alone.
func BeginRecovery(members []int32, died func(Event)) *Recovery {
	j := current.Load()
	r := &Recovery{j, members, died}
	_, size, _ := native.KindComm.Place(native.World())
	j.deaths.Lock()
	defer j.deaths.Unlock()
	j.deaths.recoveries[r], j.deaths.inGroups = true, j.deaths.inGroups || len(members) < size
	native.DieAlone(true)
	return r
}

// End ends the recovery.
func (r *Recovery) End() {
	j := r.job
	j.deaths.Lock()
	defer j.deaths.Unlock()
	delete(j.deaths.recoveries, r)
	native.DieAlone(len(j.deaths.recoveries) > 0)
}

func (j *Job) recovering() bool {
	j.deaths.Lock()
	defer j.deaths.Unlock()
	return len(j.deaths.recoveries) > 0
}

// Forgive lets the job end well without these world ranks, even if the news of their death is yet to come.
func Forgive(ranks ...int) { current.Load().forgive(ranks...) }

func (j *Job) forgive(ranks ...int) {
	j.deaths.Lock()
	defer j.deaths.Unlock()
	for _, rank := range ranks {
		j.deaths.forgiven[rank] = true
	}
}

// Forgiven counts the ranks whose death is forgiven.
func (j *Job) Forgiven() int {
	j.deaths.Lock()
	defer j.deaths.Unlock()
	return len(j.deaths.forgiven)
}

func (j *Job) deathStatusOf(rank int) deathStatus {
	j.deaths.Lock()
	defer j.deaths.Unlock()
	answer, known := j.deaths.known[rank]
	holds := func(r *Recovery) bool { return slices.Contains(r.members, int32(rank)) }
	switch {
	case j.deaths.forgiven[rank]:
		return forgiven
	case !known, slices.ContainsFunc(slices.Collect(maps.Keys(j.deaths.recoveries)), holds):
		return undecided
	}
	return answer
}

// Death raises the event for a dead world rank, once, and has the job decide whether it is forgiven.
func (j *Job) Death(rank int) {
	if !j.raiseDeath(rank) || !j.IsLowestAlive() {
		return
	}
	for _, dead := range j.Dead() {
		if _, taken := j.checkedDeaths.LoadOrStore(dead, true); !taken {
			go j.abortUnlessForgiven(dead)
		}
	}
}

// Dead lists the world ranks that are known to have died, in order.
func Dead() []int { return current.Load().Dead() }

// Dead is the function Dead for a caller that has the job.
func (j *Job) Dead() []int {
	j.deaths.Lock()
	defer j.deaths.Unlock()
	return slices.Sorted(maps.Keys(j.deaths.known))
}

// raiseDeath tells the recoveries and the handlers of a death, unless it is known already.
func (j *Job) raiseDeath(rank int) (isNew bool) {
	j.deaths.Lock()
	if _, known := j.deaths.known[rank]; known {
		j.deaths.Unlock()
		return false
	}
	j.deaths.known[rank] = undecided
	recoveries := maps.Clone(j.deaths.recoveries)
	j.deaths.Unlock()

	err := &errhandler.Error{Class: errhandler.ErrProcFailed, Rank: rank, Err: fmt.Errorf("rank %d", rank)}
	e := Event{Kind: Died, Source: rank, Err: err, handled: func() { j.forgive(rank) }, unhandled: func() {
		j.deaths.Lock()
		defer j.deaths.Unlock()
		j.deaths.known[rank] = unforgiven
	}}
	for r := range recoveries {
		r.died(e)
	}
	j.raise(e)
	return true
}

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
