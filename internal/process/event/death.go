package event

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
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
