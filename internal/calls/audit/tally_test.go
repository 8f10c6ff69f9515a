package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/group"
)

var opTest = call.Define("test", call.Collective)

// tallyAt is that of one of three ranks, whose collective number odd differs.
func tallyAt(rank, position, odd int) tally {
	a := &Account{Identity: group.Identity{Rank: rank, Size: 3, Members: []int32{0, 1, 2}}}
	for n := 1; n <= position; n++ {
		s := Signature{Op: opTest, Count: n}
		if n == odd {
			s.Root = 1
		}
		a.Sign(&s)
	}
	return decodeTally(a.Statement("", func() Trust { return Exact }).own.encode())
}

func TestRanksAtDifferentPositionsCompareTheirPast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slowest, lead := rapid.IntRange(0, 5000).Draw(t, "slowest"), rapid.IntRange(0, 5000).Draw(t, "lead")
		others := tallyAt(0, slowest+lead, 0).add(tallyAt(1, slowest+lead/2, 0))
		require.Empty(t, others.add(tallyAt(2, slowest, 0)).pastDifference())
		// Within the history's width every collective is covered, and beyond it all but the last few.
		covered := slowest
		if lead >= historyWidth {
			covered -= 2 * lead
		}
		if covered > 0 {
			require.NotEmpty(t, others.add(tallyAt(2, slowest, covered)).pastDifference())
		}
	})
}

func TestEveryMemberIsItsParentsChild(t *testing.T) {
	members := make([]int32, 2000)
	for i := range members {
		members[i] = int32(i)
	}
	children := 0
	for rank := range members {
		for _, child := range (&Statement{rank: rank, members: members}).children() {
			assert.Equal(t, rank, (&Statement{rank: int(child), members: members}).parent())
			children++
		}
	}
	assert.Equal(t, len(members)-1, children)
}
