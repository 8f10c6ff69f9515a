package hang

import (
	"cmp"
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

type collectiveID struct{ id, sequence uint64 }

func (t collectiveID) compare(other collectiveID) int {
	return cmp.Or(cmp.Compare(t.id, other.id), cmp.Compare(t.sequence, other.sequence))
}

// openCollective is the ranks that are in one collective.
type openCollective struct {
	collectiveID
	groups []*Group
	// incomplete says that a member is known to be behind, or in another call.
	incomplete bool
}

type analysis struct {
	Snapshot
	size      int
	finished  []bool
	done      int // the number of finished ranks
	positions map[uint64][]RanksAtPosition
	// sent and received hold the ends that have a counterpart.
	sent, received map[message]bool
	// collectives is in the order of their IDs, which keeps the memory that one pass needs close together.
	collectives []openCollective
	// shared holds the objects that foreign code has on any rank, so that their counts of collectives say nothing.
	shared map[uint64]bool
	// standstill says that every live rank has finished or waits for another, and that nothing moves.
	standstill bool
}

func newAnalysis(s Snapshot, size int) *analysis {
	a := &analysis{Snapshot: s, size: size, finished: make([]bool, size)}
	a.index()
	a.matchMessages()
	a.matchCollectives()
	a.standstill = a.nothingMoves()
	return a
}

// Analyze examines a job of size ranks, in time linear in the snapshot's ranks.
func Analyze(s Snapshot, size int) Finding {
	a := newAnalysis(s, size)
	// Whatever else runs, a failing rank is in trouble.
	failing := slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Failing })
	finding := Finding{Cycle: a.waits().cycle(), Slow: !failing && a.slow()}
	finding.Proof = cmp.Or(a.proveByFinish(), a.proveByFinishAndStandstill(), a.proveByClosing(finding.Cycle), a.proveByStandstill())
	return finding
}

// index sorts the snapshot's positions by object, and finds the open collectives and the finished ranks.
func (a *analysis) index() {
	a.positions, a.shared = map[uint64][]RanksAtPosition{}, map[uint64]bool{}
	for _, at := range a.Positions {
		if at.Shared {
			a.shared[at.ID] = true
		}
		a.positions[at.ID] = append(a.positions[at.ID], at)
	}
	for _, positions := range a.positions {
		slices.SortFunc(positions, func(x, y RanksAtPosition) int { return cmp.Compare(x.Entered, y.Entered) })
	}
	a.collectives = make([]openCollective, 0, len(a.Groups))
	for i := range a.Groups {
		g := &a.Groups[i]
		switch {
		case g.Kind == Collective && !g.Background && !g.Cut:
			a.collectives = append(a.collectives, openCollective{collectiveID: collectiveID{g.ID, g.Sequence}, groups: []*Group{g}})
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
		g := &a.Groups[i]
		if g.Kind == kind {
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
	a.each(Receive, func(g *Group, rank, peer int) {
		if !g.Brief {
			posted[message{g.ID, peer, rank, g.Tag}] = true
		}
	})
	a.each(Send, func(g *Group, rank, peer int) {
		for _, from := range [...]int{rank, Any} {
			for _, tag := range [...]int{g.Tag, Any} {
				receive := message{g.ID, from, peer, tag}
				if posted[receive] && !g.Brief {
					a.sent[message{g.ID, rank, peer, g.Tag}], a.received[receive] = true, true
				}
			}
		}
	})
	a.matchCutSends(posted)
}

// inTransit tells whether the other end of the rank's message has been posted, so that it only waits for data to move.
func (a *analysis) inTransit(g *Group, rank, peer int) bool {
	if g.Kind == Send && g.Cut {
		return a.sent[cutSends(g.ID)]
	}
	if g.Kind == Send {
		return a.sent[message{g.ID, rank, peer, g.Tag}]
	}
	return a.received[message{g.ID, peer, rank, g.Tag}]
}

// matchCollectives finds the collectives that wait for a member. Any other may just be a long one.
func (a *analysis) matchCollectives() {
	slices.SortFunc(a.collectives, func(x, y openCollective) int { return x.compare(y.collectiveID) })
	joined := a.collectives[:0]
	for _, m := range a.collectives {
		last := len(joined) - 1
		if last >= 0 && joined[last].collectiveID == m.collectiveID {
			joined[last].groups = append(joined[last].groups, m.groups...)
		} else {
			joined = append(joined, m)
		}
	}
	a.collectives = joined
	for i, m := range a.collectives {
		positions := a.positions[m.id]
		behind := len(positions) > 0 && positions[0].Entered < m.sequence
		a.collectives[i].incomplete = behind || differInCalls(m.groups)
	}
}

func differInCalls(groups []*Group) bool {
	return slices.ContainsFunc(groups[1:], func(g *Group) bool { return g.Op != groups[0].Op })
}

// slow tells whether something may still be under way: a message in transit, a rank that works, or a collective that all members have entered.
func (a *analysis) slow() bool {
	if len(a.sent) > 0 || slices.ContainsFunc(a.Groups, func(g Group) bool { return g.Kind == Busy }) {
		return true
	}
	for _, m := range a.collectives {
		if m.incomplete {
			continue
		}
		// A member that has not answered is the likelier cause. An object of one rank has no positions.
		members := 0
		for _, at := range a.positions[m.id] {
			members += at.Ranks.count()
		}
		size := m.groups[0].Size
		if members == size || size == 1 {
			return true
		}
	}
	return false
}

// seenWhole tells whether we see every call that could end the wait.
func (a *analysis) seenWhole(g *Group) bool {
	return !g.Shared && (g.Kind != Collective || !a.shared[g.ID])
}

// needsAnotherRank tells whether a wait cannot end by itself, unless its message is in transit.
func (a *analysis) needsAnotherRank(g *Group) bool {
	switch g.Kind {
	case Send, Receive:
		return !g.Long
	case Collective:
		i, found := slices.BinarySearchFunc(a.collectives, collectiveID{g.ID, g.Sequence}, openCollective.compare)
		return found && a.collectives[i].incomplete
	default:
		return false
	}
}

// nothingMoves tells whether every live rank has finished, or is in a wait that only another rank can end, with no message in transit.
func (a *analysis) nothingMoves() bool {
	if len(a.sent) > 0 {
		return false
	}
	accounted, count := slices.Clone(a.finished), a.done
	for i := range a.Groups {
		g := &a.Groups[i]
		if !g.occupiesRank() {
			continue
		}
		if !g.Firm || !g.Still || !a.seenWhole(g) || !a.needsAnotherRank(g) {
			return false
		}
		for rank := range g.members() {
			if !accounted[rank] {
				accounted[rank] = true
				count++
			}
		}
	}
	return count+a.Dead >= a.size
}

// occupiesRank tells whether a goroutine works or waits for other ranks.
func (a *Activity) occupiesRank() bool {
	return !a.Background && a.Kind != Finished && a.Kind != Idle
}
