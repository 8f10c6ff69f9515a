package hang_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// rank is the one thing that a simulated rank does, on a world with ID 1.
type rank struct {
	hang.Activity
	peer    int
	entered uint64
}

func doing(kind hang.Kind, op string, size, peer, tag int, entered uint64) rank {
	r := rank{hang.Activity{Kind: kind, Op: op, Object: "world", ID: 1, Size: size, Tag: tag, Firm: true, Alone: true, Still: true}, peer, entered}
	if kind == hang.Collective {
		r.Sequence, r.Tag, r.peer = entered, 0, hang.Any
	}
	return r
}

// gather merges along a tree, as the ranks do.
func gather(first, count, fanOut int, at func(int) rank) hang.Snapshot {
	var own hang.Snapshot
	r := at(first)
	own.Add(first, r.Activity, r.peer, nil)
	own.AddPosition(first, hang.Position{ID: 1, Entered: r.entered})
	parts := []hang.Snapshot{own}
	for width, next := (count+fanOut-2)/fanOut, first+1; next < first+count; next += width {
		parts = append(parts, gather(next, min(width, first+count-next), fanOut, at))
	}
	return hang.Merge(parts)
}

// model answers by trying every pair.
type model []rank

func (m model) matches(from, to int) bool {
	s, r := m[from], m[to]
	return s.Kind == hang.Send && r.Kind == hang.Receive && s.peer == to && (r.peer == from || r.peer == hang.Any) && (r.Tag == s.Tag || r.Tag == hang.Any)
}

func (m model) inTransit(a int) bool {
	for b := range m {
		if m.matches(a, b) || m.matches(b, a) {
			return true
		}
	}
	return false
}

func (m model) waitsFor(a, b int) bool {
	if m[a].Kind == hang.Collective {
		return m[b].entered < m[a].entered || m[b].Kind == hang.Collective && m[b].entered == m[a].entered && m[b].Op != m[a].Op
	}
	return (m[a].Kind == hang.Send || m[a].Kind == hang.Receive) && m[a].peer == b && !m.inTransit(a)
}

func (m model) hasCycle() bool {
	left := make([]bool, len(m))
	for range m {
		for a := range m {
			waits := false
			for b := range m {
				waits = waits || !left[b] && m.waitsFor(a, b)
			}
			left[a] = !waits
		}
	}
	return slices.Contains(left, false)
}

func (m model) proven() bool {
	for a, r := range m {
		othersFinished := len(m) > 1
		for b := range m {
			if m[b].Kind == hang.Finished && m.waitsFor(a, b) {
				return true
			}
			othersFinished = othersFinished && (a == b || m[b].Kind == hang.Finished)
		}
		if othersFinished && (r.Kind == hang.Collective || r.Kind == hang.Receive && r.peer == hang.Any) {
			return true
		}
	}
	return false
}

func TestAgainstBruteForce(t *testing.T) {
	require.NoError(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "5000"), flag.Set("rapid.nofailfile", "true")))
	rapid.Check(t, func(t *rapid.T) {
		m := make(model, rapid.IntRange(1, 9).Draw(t, "size"))
		for i := range m {
			kind := rapid.SampledFrom([]hang.Kind{hang.Receive, hang.Collective, hang.Send, hang.Finished, hang.Busy}).Draw(t, "kind")
			least := map[hang.Kind]int{hang.Receive: hang.Any}[kind]
			m[i] = doing(kind, rapid.SampledFrom([]string{"A", "B"}).Draw(t, "op"), len(m),
				rapid.IntRange(least, len(m)-1).Draw(t, "peer"), rapid.IntRange(least, 1).Draw(t, "tag"), rapid.Uint64Range(1, 3).Draw(t, "entered"))
		}
		s := gather(0, len(m), rapid.IntRange(1, 4).Draw(t, "fan-out"), func(i int) rank { return m[i] })
		finding := hang.Analyze(s, len(m))

		require.Equal(t, m.hasCycle(), finding.Cycle != nil)
		for i, a := range finding.Cycle {
			require.True(t, m.waitsFor(a, finding.Cycle[(i+1)%len(finding.Cycle)]), "%v", finding.Cycle)
		}
		require.Equal(t, m.proven(), finding.Proof != "", finding.Proof)
		listed := 0
		for _, line := range hang.NewReport("", s, finding, nil).Lines {
			for _, run := range line.Ranks {
				for i := run.First; i <= run.Last; i, listed = i+1, listed+1 {
					require.Equal(t, m[i].Describe(hang.PeerName(m[i].peer)), line.Doing)
				}
			}
		}
		require.Equal(t, len(m), listed)
	})
}

func TestLongTransfersAreOnlySlow(t *testing.T) {
	for name, m := range map[string]model{
		"message":    {doing(hang.Send, "Send", 2, 1, 7, 0), doing(hang.Receive, "Recv", 2, hang.Any, 7, 0)},
		"collective": {doing(hang.Collective, "Bcast", 2, 0, 0, 1), doing(hang.Collective, "Bcast", 2, 0, 0, 1)},
	} {
		assert.Equal(t, hang.Finding{Slow: true}, hang.Analyze(gather(0, 2, 2, func(i int) rank { return m[i] }), 2), name)
	}
}

var patterns = map[string]func(size, i int) rank{
	"ring":  func(size, i int) rank { return doing(hang.Receive, "Recv", size, (i+1)%size, 7, 3) },
	"pairs": func(size, i int) rank { return doing(hang.Send, "Send", size, i^1, i%1000, 3) },
	"straggler": func(size, i int) rank {
		if i == 1 {
			return doing(hang.Receive, "Recv", size, 0, 7, 411)
		}
		return doing(hang.Collective, "Allreduce", size, 0, 0, 412)
	},
	"staircase": func(size, i int) rank { return doing(hang.Collective, "Bcast", size, 0, 0, uint64(i+1)) },
}

func report(size int, pattern string) string {
	s := gather(0, size, 32, func(i int) rank { return patterns[pattern](size, i) })
	return hang.NewReport("stuck", s, hang.Analyze(s, size), hang.RanksOf(5, 6, 9)).String()
}

func TestReportFitsOneScreen(t *testing.T) {
	assert.Equal(t, `mpiguard: stuck
    ranks 0,2-63  Allreduce on "world" (collective 412)
    rank 1        Recv from 0, tag 7 on "world"
    ranks 5-6,9   did not answer: stopped, or cut off
    cycle: 0 waits for 1, 1 waits for 0
`, report(64, "straggler"))
	assert.Contains(t, report(100_000, "ring"), "ranks 0-99998  Recv from rank+1, tag 7")
	for pattern := range patterns {
		lines := strings.Split(report(100_000, pattern), "\n")
		assert.Less(t, len(lines), 24, pattern)
		assert.Less(t, len(slices.MaxFunc(lines, func(a, b string) int { return len(a) - len(b) })), 140, pattern)
	}
}

// BenchmarkAnalysis covers what the top rank does: the last merge, the analysis and the report.
func BenchmarkAnalysis(b *testing.B) {
	// In these no two ranks are alike, and they come in no order.
	patterns := maps.Clone(patterns)
	patterns["tags"] = func(size, i int) rank { return doing(hang.Receive, "Recv", size, (i*7919+1)%size, i, 3) }
	patterns["scattered"] = func(size, i int) rank { return doing(hang.Collective, "Bcast", size, 0, 0, uint64(i*7919%size+1)) }
	for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
		for _, size := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprint(pattern, "/", size), func(b *testing.B) {
				var parts []hang.Snapshot
				for first := 0; first < size; first += size / 25 {
					parts = append(parts, gather(first, size/25, 32, func(i int) rank { return patterns[pattern](size, i) }))
				}
				b.ReportAllocs()
				for b.Loop() {
					s := hang.Merge(parts)
					runtime.KeepAlive(hang.NewReport("", s, hang.Analyze(s, size), nil).String())
				}
			})
		}
	}
}

func TestClosingProofs(t *testing.T) {
	closing := doing(hang.Collective, "Free", 2, 0, 0, 1)
	closing.Closing = true
	for _, source := range []int{0, hang.Any} {
		s := gather(0, 2, 2, func(i int) rank { return model{closing, doing(hang.Receive, "Recv", 2, source, 7, 0)}[i] })
		assert.Contains(t, hang.Analyze(s, 2).Proof, "rank 0 is in Free")

		send := doing(hang.Send, "Isend", 2, 1, 7, 0)
		send.Background, send.Firm = true, false
		s.Add(0, send.Activity, send.peer, nil)
		assert.Equal(t, hang.Finding{Slow: true}, hang.Analyze(s, 2), "nobody waits for the send, and it is on its way")
	}
}
