package audit

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")
	m.Run()
}

func TestExtentsAgreeWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tree *extents
		var list []extent
		for range 100 {
			start := uintptr(rapid.IntRange(0, 200).Draw(t, "start"))
			e := extent{start, start + uintptr(rapid.IntRange(0, 12).Draw(t, "length"))}
			overlaps := func(other extent) bool { return max(e.start, other.start) < min(e.end, other.end) }
			require.Equal(t, slices.ContainsFunc(list, overlaps), tree.overlaps(e))
			if i := rapid.IntRange(0, 3*len(list)).Draw(t, "victim"); i < len(list) {
				tree, list = tree.without(list[i]), slices.Delete(list, i, i+1)
			} else {
				tree, list = tree.with(e), append(list, e)
			}
		}
	})
}

func (t *extents) depth() int {
	if t == nil {
		return 0
	}
	return 1 + max(t.left.depth(), t.right.depth())
}

func TestExtentsStayShallow(t *testing.T) {
	var tree *extents
	for at := range uintptr(100_000) {
		tree = tree.with(extent{at, at + 1})
	}
	assert.Less(t, tree.depth(), 100)
}

func TestFlowsBalanceOnlyIfRanksAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 5).Draw(t, "size")
		flows := make([]Flows, size)
		for rank := range flows {
			flows[rank] = Flows{native.Int64, Counts{Each: rapid.SliceOfN(rapid.IntRange(1, 9), size, size).Draw(t, "counts")}, Counts{}}
		}
		for to := range flows {
			for from := range flows {
				flows[to].Expects.Each = append(flows[to].Expects.Each, flows[from].Sends.Each[to])
			}
		}
		total := func() (sum uint64) {
			for rank := range flows {
				sum += flows[rank].imbalance(rank, 1, 7)
			}
			return sum
		}
		require.Zero(t, total())
		if size > 1 && rapid.Bool().Draw(t, "by type") {
			flows[0].Type = native.Float64
		} else {
			flows[0].Sends.Each[size-1]++
		}
		require.NotZero(t, total())
	})
}

func TestEveryFieldOfASignatureCounts(t *testing.T) {
	one, other := call.Define("one", call.Collective), call.Define("other", call.Collective)
	digests := map[uint64]bool{}
	signatures := []Signature{
		{Op: one}, {Op: other}, {Op: one, Root: 1}, {Op: one, Reduction: native.Sum}, {Op: one, Count: 1}, {Op: one, Count: HashOf([]int{1, 2})},
		{Op: one, Count: HashOf([]int{2, 1})}, {Op: one, Type: native.Int8}, {Op: one, Type: native.TypeOf[[2]int8]()},
	}
	for _, s := range signatures {
		digests[s.fold(0)] = true
	}
	assert.Len(t, digests, len(signatures))
	assert.NotEqual(t, signatures[0].fold(signatures[1].fold(0)), signatures[1].fold(signatures[0].fold(0)), "so does their order")
}
