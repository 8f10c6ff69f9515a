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
	members []int32
	died    func(Event)
}

var deaths = struct {
	sync.Mutex
	recoveries map[*Recovery]bool
	// known holds the deaths that have been raised as events, with the handlers' answer.
	known    map[int]deathStatus
	forgiven map[int]bool
	// inGroups says that a recovery has held only a part of the world.
	inGroups bool
}{recoveries: map[*Recovery]bool{}, known: map[int]deathStatus{}, forgiven: map[int]bool{}}

// BeginRecovery calls died for each death, before the handlers and without
// waiting for them. Until End, the deaths of members do not end the job, and a crash ends this rank alone.
func BeginRecovery(members []int32, died func(Event)) *Recovery {
	r := &Recovery{members, died}
	_, size, _ := native.KindComm.Place(native.World())
	deaths.Lock()
	defer deaths.Unlock()
	deaths.recoveries[r], deaths.inGroups = true, deaths.inGroups || len(members) < size
	native.DieAlone(true)
	return r
}

// End ends the recovery.
func (r *Recovery) End() {
	deaths.Lock()
	defer deaths.Unlock()
	delete(deaths.recoveries, r)
	native.DieAlone(len(deaths.recoveries) > 0)
}

func recovering() bool {
	deaths.Lock()
	defer deaths.Unlock()
	return len(deaths.recoveries) > 0
}

// Forgive lets the job end well without these world ranks, even if the news of their death is yet to come.
func Forgive(ranks ...int) {
	deaths.Lock()
	defer deaths.Unlock()
	for _, rank := range ranks {
		deaths.forgiven[rank] = true
	}
}

// Forgiven counts the deaths that are.
func Forgiven() int {
	deaths.Lock()
	defer deaths.Unlock()
	return len(deaths.forgiven)
}

func deathStatusOf(rank int) deathStatus {
	deaths.Lock()
	defer deaths.Unlock()
	answer, known := deaths.known[rank]
	holds := func(r *Recovery) bool { return slices.Contains(r.members, int32(rank)) }
	switch {
	case deaths.forgiven[rank]:
		return forgiven
	case !known, slices.ContainsFunc(slices.Collect(maps.Keys(deaths.recoveries)), holds):
		return undecided
	}
	return answer
}

// Death raises the event for a dead world rank, once, and has the job decide whether it is forgiven.
func Death(rank int) {
	if announce(rank) {
		startDeathChecks()
	}
}

// Dead lists the world ranks that are known to have died, in order.
func Dead() []int {
	deaths.Lock()
	defer deaths.Unlock()
	return slices.Sorted(maps.Keys(deaths.known))
}

func announce(rank int) (isNew bool) {
	deaths.Lock()
	if _, known := deaths.known[rank]; known {
		deaths.Unlock()
		return false
	}
	deaths.known[rank] = undecided
	recoveries := maps.Clone(deaths.recoveries)
	deaths.Unlock()

	err := &errhandler.Error{Class: errhandler.ErrProcFailed, Rank: rank, Err: fmt.Errorf("rank %d", rank)}
	e := Event{Kind: Died, Source: rank, Err: err, handled: func() { Forgive(rank) }, unhandled: func() {
		deaths.Lock()
		defer deaths.Unlock()
		deaths.known[rank] = unforgiven
	}}
	for r := range recoveries {
		r.died(e)
	}
	raise(e)
	return true
}
