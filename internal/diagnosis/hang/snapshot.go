// Package hang works out who waits for whom from what every rank is doing. It
// is pure: it calls no MPI and reads no clock.
package hang

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

// Kind says what a goroutine is doing.
type Kind uint8

// The kinds of activity.
const (
	Finished   Kind = iota // the rank has reached Finalize
	Busy                   // computing, sleeping or doing I/O
	Idle                   // waiting for another goroutine
	Send                   // waiting for the peer to receive
	Receive                // waiting for the peer to send
	Access                 // waiting for the peer's window
	Collective             // waiting for the other members
)

// Any stands for any peer or any tag.
const Any = -1

// Activity is what a goroutine is doing, apart from its rank and its peer.
type Activity struct {
	Kind       Kind
	Op, Object string
	// Symbol is MPI's name for a call of foreign code, and Library says whose call it is.
	Symbol, Library string
	// ID is equal on all members of the object, which has Size of them.
	ID              uint64
	Size, Tag       int
	Sequence        uint64 // which collective of the object this is, from 1
	Function, Place string
	// Callers are the frames beyond that one, and Note is anything more that the rank has found out.
	Callers, Note string
	// Program is the rank's, if the job has several.
	Program string

	Firm       bool // only other ranks can end the wait: no deadline, no other goroutine
	Alone      bool // no other goroutine of the rank can communicate
	Still      bool // every goroutine of the rank that could communicate is waiting in MPI
	Shared     bool // foreign code may make calls that we do not see
	Closing    bool // the collective frees the object
	Long       bool // the call can go on by itself for long, as a file's does, or has a long send beside it
	Background bool // a request in flight, for which nobody need be waiting
	Maybe      bool // it is one of several things that a foreign call was to wait for, and may be over
	Brief      bool // the message is too short to be in transit for long
	Planned    bool // it is one of the messages of a halo or a plan, which a report shows on one line
	Failing    bool // the rank has a failure in hand, such as a panic that a deferred call holds up
	Cut        bool // it stands for further waits of the rank, with any peers; see Bound

	// Interruptible says that a goroutine which still runs somewhere could end the wait
	// without a message, by ending Run's context or by revoking the communicator.
	Interruptible bool
}

// Span is ranks that do the same. The first has the given Peer, and each next
// one's is Step higher.
type Span struct {
	Run
	Peer, Step int
}

func (s Span) peerOf(rank int) int { return s.Peer + s.Step*(rank-s.First) }

// Group is the ranks that share an activity.
type Group struct {
	Activity
	Spans []Span
	// Recent is the last calls on the object, on one of the ranks.
	Recent []string
	// Hosts names the first few of the ranks' hosts, and one more if there are more.
	Hosts []string
}

const hostsShown = 2

func joinHosts(hosts, more []string) []string {
	if len(more) == 0 {
		return hosts
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(hosts, more))))
	return hosts[:min(len(hosts), hostsShown+1)]
}

func (g *Group) members() iter.Seq2[int, int] {
	return func(yield func(rank, peer int) bool) {
		for _, span := range g.Spans {
			for rank := span.First; rank <= span.Last; rank++ {
				if !yield(rank, span.peerOf(rank)) {
					return
				}
			}
		}
	}
}

// Position is how many collectives of an object a rank has entered.
type Position struct {
	ID, Entered uint64
	// Shared says that foreign code on the rank may have entered more.
	Shared bool
}

// RanksAtPosition is the ranks that are at one position.
type RanksAtPosition struct {
	Position
	Ranks Ranks
}

// Snapshot is what some ranks are doing. All ranks are world ranks.
type Snapshot struct {
	// Quiet is the time since any of them made progress.
	Quiet time.Duration
	// Cost is the most processor time that any of them has spent on its answer.
	Cost      time.Duration
	Groups    []Group
	Positions []RanksAtPosition
	// Dead is the number of ranks that are known to have died. Merge leaves it out.
	Dead int
}

// Add records an activity of one rank.
func (s *Snapshot) Add(rank int, activity Activity, peer int, recent []string) {
	s.Groups = append(s.Groups, Group{Activity: activity, Spans: []Span{{Run{rank, rank}, peer, 0}}, Recent: recent})
}

// AddPosition records one rank's position in an object.
func (s *Snapshot) AddPosition(rank int, position Position) {
	s.Positions = append(s.Positions, RanksAtPosition{position, Ranks{{rank, rank}}})
}

// Merge joins snapshots, and the entries that are equal in them.
func Merge(parts []Snapshot) Snapshot {
	var mostGroups, mostPositions int
	for _, part := range parts {
		mostGroups, mostPositions = mostGroups+len(part.Groups), mostPositions+len(part.Positions)
	}
	whole := Snapshot{Quiet: math.MaxInt64, Groups: make([]Group, 0, mostGroups), Positions: make([]RanksAtPosition, 0, mostPositions)}
	groups := newIndex(mostGroups, func(i int) Activity { return whole.Groups[i].Activity })
	positions := newIndex(mostPositions, func(i int) Position { return whole.Positions[i].Position })
	for _, part := range parts {
		whole.Quiet, whole.Cost = min(whole.Quiet, part.Quiet), max(whole.Cost, part.Cost)
		for _, group := range part.Groups {
			i, known := groups.number(group.Activity)
			if !known {
				whole.Groups = append(whole.Groups, Group{Activity: group.Activity, Recent: group.Recent})
			}
			whole.Groups[i].Spans = append(whole.Groups[i].Spans, group.Spans...)
			whole.Groups[i].Hosts = joinHosts(whole.Groups[i].Hosts, group.Hosts)
		}
		for _, at := range part.Positions {
			i, known := positions.number(at.Position)
			if !known {
				whole.Positions = append(whole.Positions, RanksAtPosition{Position: at.Position})
			}
			whole.Positions[i].Ranks = append(whole.Positions[i].Ranks, at.Ranks...)
		}
	}
	for i := range whole.Groups {
		whole.Groups[i].Spans = join(whole.Groups[i].Spans)
	}
	for i := range whole.Positions {
		whole.Positions[i].Ranks = whole.Positions[i].Ranks.tidy()
	}
	return whole
}

// join makes one span of neighbours that have the same peer, or else the same distance to theirs. A rank may be in many.
func join(spans []Span) []Span {
	if len(spans) == 1 {
		return spans
	}
	spans = joinAtStep(joinAtStep(spans, 0), 1)
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Peer, b.Peer)) })
	return spans
}

func joinAtStep(spans []Span, step int) []Span {
	// Spans that can be joined would give rank 0 the same peer.
	peerOfRank0 := func(s Span) int { return s.Peer - step*s.First }
	fits := func(s Span) bool { return (s.First == s.Last || s.Step == step) && (step == 0 || s.Peer != Any) }
	slices.SortFunc(spans, func(a, b Span) int {
		return cmp.Or(cmp.Compare(peerOfRank0(a), peerOfRank0(b)), cmp.Compare(a.First, b.First))
	})
	joined := spans[:1]
	for _, next := range spans[1:] {
		last := &joined[len(joined)-1]
		if next.First == last.Last+1 && peerOfRank0(next) == peerOfRank0(*last) && fits(*last) && fits(next) {
			last.Last, last.Step = next.Last, step
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}
