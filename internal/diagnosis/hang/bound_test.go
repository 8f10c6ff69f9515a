package hang_test

import (
	"errors"
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// waitAll is the answer of a rank that waits for all the requests.
func waitAll(own int, bounded bool, requests ...rank) (s hang.Snapshot) {
	for _, r := range requests {
		s.Add(own, r.Activity, r.peer, nil)
		if r.Kind >= hang.Send {
			r.Background, r.Firm = true, false
			s.Add(own, r.Activity, r.peer, nil)
		}
	}
	if bounded {
		s.Bound()
	}
	return s
}

func TestAnswersStaySmallIfEveryRankWaitsForAll(t *testing.T) {
	const size = 100_000
	requests := make([]rank, size)
	for peer := range requests {
		requests[peer] = doing(hang.Receive, "Irecv", size, peer, 7, 0)
	}
	one := waitAll(0, true, requests...)
	require.Len(t, one.Groups, 2*65)

	// The answers differ only in the rank, so the others are copies, which go up the tree.
	one = hang.Merge([]hang.Snapshot{one})
	var subtree func(first, count int) hang.Snapshot
	subtree = func(first, count int) hang.Snapshot {
		parts := make([]hang.Snapshot, 1, 33)
		for _, g := range one.Groups {
			g.Spans = append([]hang.Span(nil), g.Spans...)
			for i := range g.Spans {
				g.Spans[i].Run = hang.Run{First: first, Last: first}
			}
			parts[0].Groups = append(parts[0].Groups, g)
		}
		if count == 1 {
			return parts[0]
		}
		for width, next := (count+30)/32, first+1; next < first+count; next += width {
			parts = append(parts, subtree(next, min(width, first+count-next)))
		}
		return hang.Merge(parts)
	}
	all, spans := subtree(0, size), 0
	for _, g := range all.Groups {
		spans += len(g.Spans)
	}
	assert.Equal(t, 2*65, spans)
	lines := hang.NewReport("", all, hang.Finding{}, nil).Lines
	require.Len(t, lines, 65)
	assert.Equal(t, `ranks 0-99999 more of Irecv on "world"`, lines[64].Ranks.String()+" "+lines[64].Doing)
}

func TestEqualGoroutinesCountOnce(t *testing.T) {
	var s hang.Snapshot
	for range 100_000 {
		s.Add(0, hang.Activity{Kind: hang.Busy, Op: "sleeping"}, hang.Any, nil)
	}
	s.Bound()
	assert.Len(t, s.Groups, 1)
}

func TestACutMakesNoProof(t *testing.T) {
	require.NoError(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000"), flag.Set("rapid.nofailfile", "true")))
	const size = 3
	proofsKept := 0
	rapid.Check(t, func(t *rapid.T) {
		var whole, cut []hang.Snapshot
		for own := range size {
			finished := rapid.IntRange(0, 3).Draw(t, "finished") == 0
			// The first requests fill the list, and match nothing.
			var requests []rank
			filler := rapid.IntRange(0, size-1).Draw(t, "the fillers' peer")
			for tag := range rapid.SampledFrom([]int{0, 64}).Draw(t, "fillers") {
				requests = append(requests, doing(hang.Receive, "Irecv", size, filler, 100+tag, 0))
			}
			for range rapid.IntRange(1, 3).Draw(t, "requests") {
				kind := rapid.SampledFrom([]hang.Kind{hang.Receive, hang.Send, hang.Collective}).Draw(t, "kind")
				least := map[hang.Kind]int{hang.Receive: hang.Any}[kind]
				r := doing(kind, "Call", size, rapid.IntRange(least, size-1).Draw(t, "peer"), rapid.IntRange(least, 1).Draw(t, "tag"), 1)
				r.Firm = rapid.IntRange(0, 9).Draw(t, "firm") < 9
				requests = append(requests, r)
			}
			for i := range requests {
				requests[i].Background = finished
			}
			if finished {
				requests = append(requests, doing(hang.Finished, "in Finalize", size, hang.Any, 0, 0))
			}
			position := hang.Position{ID: 1, Entered: rapid.Uint64Range(0, 1).Draw(t, "entered")}
			whole, cut = append(whole, waitAll(own, false, requests...)), append(cut, waitAll(own, true, requests...))
			whole[own].AddPosition(own, position)
			cut[own].AddPosition(own, position)
		}
		all, left := hang.Merge(whole), hang.Merge(cut)
		truth, found := hang.Analyze(all, size), hang.Analyze(left, size)
		if found.Proof != "" {
			proofsKept++
			require.NotEmpty(t, truth.Proof, found.Proof)
		}
		require.False(t, found.Cycle != nil && truth.Cycle == nil, "a cycle")
		// Where there are several cycles, the two may go by different ones.
		if hang.Deadlock(left, size, hang.Finding{}) != "" {
			require.NotEmpty(t, hang.Deadlock(all, size, hang.Finding{}))
		}
	})
	assert.Greater(t, proofsKept, 100)
}
