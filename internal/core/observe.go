package core

import (
	"fmt"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/hang"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Observation is something that this rank waits for.
type Observation struct {
	hang.Activity
	// Peer is a world rank, or hang.Any.
	Peer   int
	Recent []string
	// Clues are the arguments by which a blocking call's goroutine can be found in
	// a stack dump. A request has none: it knows its Go line.
	Clues []string
}

func (b *Base) observe(c call.Call, sequence uint64) Observation {
	activity, peer := c.Activity()
	activity.Object, activity.ID, activity.Size, activity.Firm = b.Name(), b.ID, b.Size, true
	if c.IsCollective() {
		activity.Sequence, activity.Shared = sequence, b.Shared()
		activity.Long = activity.Long || b.kind != native.KindComm
	}
	if peer != hang.Any && peer < b.Size {
		peer = int(b.Members[peer])
	}
	return Observation{Activity: activity, Peer: peer, Recent: b.calls.Recent()}
}

// reached counts the collectives entered, with one in progress.
func (b *Base) reached() uint64 { return (b.turn.Load() + 1) >> 1 }

// Observe lists this rank's calls in progress, and the requests that it waits for.
func Observe() []Observation {
	var seen []Observation
	for _, b := range liveObjects() {
		for _, c := range b.calls.InProgress() {
			if role := c.Op().Role; role != call.Local && (c.Peer() != native.ProcNull || role > call.Receives) {
				o := b.observe(c, b.reached())
				o.Clues = []string{fmt.Sprintf("%p", b), fmt.Sprintf("%#x", uint64(c))}
				seen = append(seen, o)
			}
		}
	}
	for _, w := range waits.Values() {
		seen = append(seen, observeRequests(w.requests, w.frame, w.firm, false)...)
	}
	return seen
}

// Dropped lists the requests that are still in flight, for a rank that has finished.
func Dropped() []Observation {
	return observeRequests(pending.Values(), abort.Frame{}, false, true)
}

func observeRequests(requests []*Pending, at abort.Frame, firm, dropped bool) []Observation {
	var seen []Observation
	for _, p := range requests {
		if p.request.InFlight(dropped && gate.Load() == 0) {
			o := p.Base.observe(p.Call, p.Sequence)
			o.Function, o.Place, o.Firm, o.Dropped = at.Function, at.Place, firm, dropped
			seen = append(seen, o)
		}
	}
	return seen
}

// Positions tells how far this rank is in each object's collectives.
func Positions() []hang.Position {
	registry.Lock()
	defer registry.Unlock()
	positions := append([]hang.Position(nil), registry.buried[:min(registry.burials, len(registry.buried))]...)
	for b := range registry.objects {
		if b.ID&guessedID == 0 && b.Size > 1 {
			positions = append(positions, hang.Position{ID: b.ID, Entered: b.reached()})
		}
	}
	return positions
}

// RecentCalls returns the last calls on the world.
func RecentCalls() []string {
	if world := lookup(native.KindComm, native.World()); world != nil {
		return world.calls.Recent()
	}
	return nil
}
