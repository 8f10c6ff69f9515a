package hang

import (
	"cmp"
	"fmt"
	"slices"
)

// Finding is what follows from a snapshot of the whole job.
type Finding struct {
	// Cycle lists ranks that each wait for the next, and the last for the first.
	Cycle []int
	// Proof says why the job can never end, if that is certain.
	Proof string
	// Slow says that something may still be under way.
	Slow bool
}

// message is one end of a message that a rank waits on.
type message struct {
	id            uint64
	from, to, tag int
}

// turn is one collective of one object.
type turn struct{ id, sequence uint64 }

type analysis struct {
	Snapshot
	size      int
	finished  []bool
	done      int // the number of finished ranks
	standings map[uint64][]Standing
	// sent and received hold the ends that have a counterpart.
	sent, received map[message]bool
	turns          map[turn][]*Group
}

// Analyze examines a job of size ranks, in time linear in the snapshot's ranks.
func Analyze(s Snapshot, size int) Finding {
	a := analysis{Snapshot: s, size: size, finished: make([]bool, size)}
	a.index()
	a.matchMessages()
	finding := Finding{Cycle: a.waits().cycle(), Slow: a.slow()}
	finding.Proof = cmp.Or(a.proveByFinish(), a.proveByClosing(finding.Cycle), a.proveByStandstill(finding.Slow))
	if slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Failing }) {
		finding.Slow = false // Whatever else runs, this rank is in trouble.
	}
	return finding
}

func (a *analysis) index() {
	a.standings, a.turns = map[uint64][]Standing{}, map[turn][]*Group{}
	for _, standing := range a.Standings {
		a.standings[standing.ID] = append(a.standings[standing.ID], standing)
	}
	for _, standings := range a.standings {
		slices.SortFunc(standings, func(x, y Standing) int { return cmp.Compare(x.Entered, y.Entered) })
	}
	for i := range a.Groups {
		switch g := &a.Groups[i]; {
		case g.Kind == Collective && !g.Background:
			a.turns[turn{g.ID, g.Sequence}] = append(a.turns[turn{g.ID, g.Sequence}], g)
		case g.Kind == Finished:
			for rank := range g.members() {
				a.finished[rank] = true
				a.done++
			}
		}
	}
}

func (a *analysis) each(kind Kind, visit func(g *Group, rank, peer int)) {
	for i := range a.Groups {
		if g := &a.Groups[i]; g.Kind == kind {
			for rank, peer := range g.members() {
				visit(g, rank, peer)
			}
		}
	}
}

// matchMessages finds the sends and receives that are only waiting for data to move.
func (a *analysis) matchMessages() {
	posted := map[message]bool{}
	a.sent, a.received = map[message]bool{}, map[message]bool{}
	a.each(Receive, func(g *Group, rank, peer int) { posted[message{g.ID, peer, rank, g.Tag}] = true })
	a.each(Send, func(g *Group, rank, peer int) {
		for _, from := range [...]int{rank, Any} {
			for _, tag := range [...]int{g.Tag, Any} {
				if receive := (message{g.ID, from, peer, tag}); posted[receive] {
					a.sent[message{g.ID, rank, peer, g.Tag}], a.received[receive] = true, true
				}
			}
		}
	})
}

func (a *analysis) inTransit(g *Group, rank, peer int) bool {
	if g.Kind == Send {
		return a.sent[message{g.ID, rank, peer, g.Tag}]
	}
	return a.received[message{g.ID, peer, rank, g.Tag}]
}

func (a *analysis) slow() bool {
	if len(a.sent) > 0 || slices.ContainsFunc(a.Groups, func(g Group) bool { return g.Kind == Busy }) {
		return true
	}
	// A collective that all members are in, or past, may just be a long one.
	for t, groups := range a.turns {
		standings, members := a.standings[t.id], 0
		if len(standings) == 0 || standings[0].Entered < t.sequence ||
			slices.ContainsFunc(groups, func(g *Group) bool { return g.Op != groups[0].Op }) {
			continue
		}
		for _, standing := range standings {
			members += standing.Ranks.count()
		}
		if members == groups[0].Size {
			return true
		}
	}
	return false
}

// leavers describes the finished members of an object.
type leavers struct {
	count int
	// hindmost has entered the fewest collectives.
	hindmost int
	entered  uint64
}

func (a *analysis) leaversByObject() map[uint64]leavers {
	byObject := map[uint64]leavers{}
	for id, standings := range a.standings {
		var l leavers
		for _, standing := range standings {
			for rank := range standing.Ranks.all() {
				if a.finished[rank] {
					if l.count++; l.count == 1 {
						l.hindmost, l.entered = rank, standing.Entered
					}
				}
			}
		}
		byObject[id] = l
	}
	return byObject
}

func (a *analysis) proveByFinish() string {
	if a.done == 0 {
		return ""
	}
	left := a.leaversByObject()
	dropped := map[turn]bool{}
	a.each(Collective, func(g *Group, rank, _ int) {
		dropped[turn{g.ID, g.Sequence}] = dropped[turn{g.ID, g.Sequence}] || g.Background && a.finished[rank]
	})

	waiter, proof := a.size, ""
	for i := range a.Groups {
		g := &a.Groups[i]
		l := left[g.ID]
		othersLeft := g.Size > 1 && (l.count == g.Size-1 || a.done == a.size-1)
		for rank, peer := range g.members() {
			if rank >= waiter || !g.Firm || g.Background || a.finished[rank] {
				continue
			}
			gone := ""
			switch isMessage := (g.Kind == Send || g.Kind == Receive) && !a.inTransit(g, rank, peer); {
			case isMessage && peer != Any && a.finished[peer]:
				gone = fmt.Sprintf("rank %d has", peer)
			case g.Kind == Collective && !g.Shared && l.count > 0 && l.entered < g.Sequence:
				gone = fmt.Sprintf("rank %d has", l.hindmost)
			case othersLeft && isMessage && peer == Any && g.Alone,
				othersLeft && g.Kind == Collective && !g.Closing && !dropped[turn{g.ID, g.Sequence}] && !g.Long:
				gone = "every other member has"
			default:
				continue
			}
			waiter, proof = rank, fmt.Sprintf("%s reached Finalize while rank %d waits in %s on %q", gone, rank, g.Op, g.Object)
		}
	}
	return proof
}

// proveByClosing catches a rank that left early through a deferred Free or
// Close, and so never gets to Finalize.
func (a *analysis) proveByClosing(cycle []int) string {
	onCycle := make(map[int]bool, len(cycle))
	for _, rank := range cycle {
		onCycle[rank] = true
	}
	proof := ""
	for i := range a.Groups {
		g := &a.Groups[i]
		for rank := range g.members() {
			switch {
			case !onCycle[rank], g.Background, g.Kind == Idle:
			case !g.stuck():
				return ""
			case g.Closing:
				proof = heldUp(g, rank)
			}
		}
	}
	return proof
}

// proveByStandstill is proveByClosing where the waits form no cycle that we can
// see, as with a receive from any source: every rank waits, and nothing moves.
func (a *analysis) proveByStandstill(slow bool) string {
	accounted, count, proof := slices.Clone(a.finished), a.done, ""
	for i := range a.Groups {
		g := &a.Groups[i]
		if g.Background || g.Kind == Finished || g.Kind == Idle {
			continue
		}
		if slow || !g.stuck() || g.Kind == Access {
			return ""
		}
		for rank := range g.members() {
			if !accounted[rank] {
				accounted[rank] = true
				count++
			}
			if g.Closing && proof == "" {
				proof = heldUp(g, rank)
			}
		}
	}
	if count < a.size {
		return ""
	}
	return proof
}

// stuck tells whether the rank can do nothing until other ranks end this wait.
func (a *Activity) stuck() bool {
	return a.Firm && a.Alone && !a.Shared && (a.Kind == Collective || !a.Long)
}

func heldUp(g *Group, rank int) string {
	return fmt.Sprintf("rank %d is in %s on %q, which the ranks that wait for it cannot reach", rank, g.Op, g.Object)
}
