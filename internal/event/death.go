package event

import (
	"fmt"
	"maps"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Shelter makes deaths harmless on this rank while it stands.
type Shelter struct{ died func(Event) }

var deaths = struct {
	sync.Mutex
	shelters map[*Shelter]bool
	forgiven map[int]bool
}{shelters: map[*Shelter]bool{}, forgiven: map[int]bool{}}

// NewShelter calls died for each death, before the handlers and without waiting
// for them. Meanwhile a crash ends this rank alone.
func NewShelter(died func(Event)) *Shelter {
	s := &Shelter{died}
	deaths.Lock()
	defer deaths.Unlock()
	deaths.shelters[s] = true
	native.DieAlone(true)
	return s
}

// Leave ends the shelter. The given world ranks stay forgiven, even if the
// news of their death is yet to come.
func (s *Shelter) Leave(dead []int) {
	deaths.Lock()
	defer deaths.Unlock()
	delete(deaths.shelters, s)
	native.DieAlone(len(deaths.shelters) > 0)
	for _, rank := range dead {
		deaths.forgiven[rank] = true
	}
}

// Sheltered tells whether other ranks would survive this one's death.
func Sheltered() bool {
	deaths.Lock()
	defer deaths.Unlock()
	return len(deaths.shelters) > 0
}

// Death raises the event for a dead world rank.
func Death(rank int) {
	deaths.Lock()
	shelters, forgiven := maps.Clone(deaths.shelters), deaths.forgiven[rank]
	deaths.Unlock()
	err := &errhandler.Error{Class: errhandler.ErrProcFailed, Rank: rank, Err: fmt.Errorf("rank %d", rank)}
	e := Event{Kind: Died, Source: rank, Err: err, unhandled: func() {
		if len(shelters) == 0 && !forgiven {
			abort.Together(abort.StatusError, abort.Report("unhandled event: "+err.Error(), nil), defaultHandler())
		}
	}}
	for s := range shelters {
		s.died(e)
	}
	raise(e)
}

// Crash prints a panic's report. It aborts the job, or in a shelter ends this rank alone.
func Crash(report, actor string) {
	if Sheltered() {
		abort.Die(report + "mpiguard: this rank dies, and the others go on\n")
	}
	abort.Job(abort.StatusPanic, report, actor)
}
