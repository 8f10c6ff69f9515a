package audit

import (
	"slices"

	"github.com/mpiguard/mpiguard/internal/calls/hashing"
	"github.com/mpiguard/mpiguard/internal/calls/ulfmscope"
)

// fanOut is the most children of a member, in the tree along which tallies are added up.
const fanOut = 8

// Statement is what this rank has done on a communicator, up to one moment.
type Statement struct {
	// subject names the communicator in a report.
	subject string
	scope   *ulfmscope.Scope
	// rank and members leave out the foreign members, if there are any.
	rank       int
	members    []int32
	hasForeign bool
	own        tally
}

func (s *Statement) parent() int { return int(s.members[(s.rank-1)/fanOut]) }

func firstChild(rank int) int { return rank*fanOut + 1 }

func (s *Statement) children() []int32 {
	first := min(firstChild(s.rank), len(s.members))
	return s.members[first:min(first+fanOut, len(s.members))]
}

// current returns this rank's tally, with what has become of its attempt since.
func (s *Statement) current() tally {
	own := s.own
	if s.scope != nil && s.scope.Abandoned.Load() {
		own.Trust = Void
	}
	return own
}

// sum adds the children's tallies, which may be in any of the sources, to this rank's. A dead child is not waited for.
func (s *Statement) sum(dead []int, sources ...tallies) (total tally, complete bool) {
	total = s.current()
	for n, child := range s.children() {
		i := slices.IndexFunc(sources, func(source tallies) bool { return source[int(child)] != nil })
		switch {
		case i >= 0:
			total = total.add(*sources[i][int(child)])
		case slices.Contains(dead, int(child)):
			hadChildren := firstChild(firstChild(s.rank)+n) < len(s.members)
			total.Trust, total.MayLackMembers = max(total.Trust, s.trustAfterDeath()), total.MayLackMembers || hadChildren
		default:
			return total, false
		}
	}
	return total, true
}

// inOpenAttempt tells whether the communicator belongs to an attempt of ulfm.Run that is not known to have succeeded.
func (s *Statement) inOpenAttempt() bool { return s.scope != nil && !s.scope.Completed.Load() }

func (s *Statement) trustAfterDeath() Trust {
	if s.inOpenAttempt() {
		return Void
	}
	return MemberDead
}

// leaveOut makes the tree one of the survivors. The dead are in order.
func (s *Statement) leaveOut(dead []int) {
	isDead := func(member int32) bool {
		_, found := slices.BinarySearch(dead, int(member))
		return found
	}
	if len(dead) == 0 || !slices.ContainsFunc(s.members, isDead) {
		return
	}
	for _, member := range s.members {
		if isDead(member) {
			s.own.LeftOut += hashing.Mix(1, uint64(member)<<1)
		}
	}
	alive := slices.DeleteFunc(slices.Clone(s.members), isDead)
	s.members, s.rank = alive, slices.Index(alive, s.members[s.rank])
	s.own.Trust = max(s.own.Trust, s.trustAfterDeath())
}
