package straggler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// job simulates ranks, four to a host, that work and then wait for each other.
type job struct {
	ranks []Rank
	// now is each rank's time.
	now    []int64
	random *rand.Rand
	step   time.Duration
	// jitter is how far the work of a step may be from the usual, and factor how slow a rank is in a step.
	jitter float64
	factor func(rank, step int) float64
}

const steps, latency = 200, int64(20 * time.Microsecond)

func newJob(size int, seed uint64, step time.Duration, jitter float64, factor func(rank, step int) float64) *job {
	j := &job{now: make([]int64, size), random: rand.New(rand.NewPCG(seed, 0)), step: step, jitter: jitter, factor: factor}
	for rank := range size {
		j.ranks = append(j.ranks, Rank{Number: rank, Host: fmt.Sprint("n", rank/4), History: new(History)})
	}
	return j
}

func (j *job) work(rank, step int) {
	took := float64(j.step) * j.factor(rank, step) * (1 + j.jitter*(2*j.random.Float64()-1))
	j.now[rank] += int64(took)
	j.ranks[rank].History.Squares += took * took
}

func (j *job) wait(rank int, until int64, whom Whom) {
	until = max(until, j.now[rank]) + latency
	j.ranks[rank].History.Add(j.now[rank], until, until-j.now[rank], whom, 1)
	j.now[rank] = until
}

func (j *job) meet(first, end int) {
	last, g := slices.Max(j.now[first:end]), Group(uint64(first<<20+end))
	for rank := first; rank < end; rank++ {
		j.ranks[rank].History.Join(g)
		j.wait(rank, last, g)
	}
}

func (j *job) workAll(step int) {
	for rank := range j.now {
		j.work(rank, step)
	}
}

var patterns = map[string]func(j *job, step int){
	"collective": func(j *job, step int) {
		j.workAll(step)
		j.meet(0, len(j.now))
	},
	"halo": func(j *job, step int) {
		j.workAll(step)
		sent := slices.Clone(j.now)
		for rank := range j.now {
			late := max(rank-1, 0)
			right := min(rank+1, len(sent)-1)
			if late == rank || right != rank && sent[right] > sent[late] {
				late = right
			}
			j.wait(rank, sent[late], Named(late))
		}
	},
	"pipeline": func(j *job, step int) {
		for rank := range j.now {
			if rank > 0 {
				j.wait(rank, j.now[rank-1], Named(rank-1))
			}
			j.work(rank, step)
			j.wait(rank, 0, Named(rank+1))
		}
	},
}

// run ends in Finalize.
func (j *job) run(pattern func(*job, int)) []Finding {
	for step := range steps {
		pattern(j, step)
	}
	j.meet(0, len(j.now))
	for rank := range j.ranks {
		if j.ranks[rank].Length == 0 {
			j.ranks[rank].Length = time.Duration(j.now[rank])
		}
	}
	return Find(j.ranks)
}

func slowIf(slow func(rank, step int) bool) func(int, int) float64 {
	return func(rank, step int) float64 {
		if slow(rank, step) {
			return 1.2
		}
		return 1
	}
}

func blamed(findings []Finding) (ranks []int) {
	for _, f := range findings {
		ranks = append(ranks, f.Ranks...)
	}
	return slices.Compact(slices.Sorted(slices.Values(ranks)))
}

var stepTimes = []time.Duration{5 * time.Millisecond, time.Second, 10 * time.Minute}

func TestEachRankCanBeTheStraggler(t *testing.T) {
	for name, pattern := range patterns {
		for _, size := range []int{2, 3, 6, 12} {
			for slow := range size {
				for _, step := range stepTimes {
					j := newJob(size, uint64(slow), step, 0.05, slowIf(func(rank, _ int) bool { return rank == slow }))
					found, which := j.run(pattern), fmt.Sprint(name, " of ", size, " with steps of ", step)
					require.Equal(t, []int{slow}, blamed(found), "%s: %v", which, found)
					assert.False(t, found[0].WholeHost, which)
					// Nobody waits for a pipeline's last rank before the end.
					if name != "pipeline" || slow < size-1 {
						assert.Less(t, found[0].Since, 20*step, "%s, rank %d", which, slow)
					}
				}
			}
		}
	}
}

func TestNoiseGetsNoBlame(t *testing.T) {
	for name, pattern := range patterns {
		for seed := range uint64(60) {
			size, jitter := []int{2, 3, 6, 40, 120}[seed%5], []float64{0, 0.1, 0.3, 0.9}[seed%4]
			j := newJob(size, seed, stepTimes[seed%3], jitter, func(int, int) float64 { return 1 })
			assert.Empty(t, j.run(pattern), "%s of %d, jitter %v, seed %d", name, size, jitter, seed)
		}
	}
}

func TestStragglerBeginsAndMoves(t *testing.T) {
	for _, name := range []string{"collective", "halo"} {
		j := newJob(6, 1, time.Second, 0.05, slowIf(func(rank, step int) bool { return rank == 1 && step >= 50 && step < 100 || rank == 4 && step >= 120 }))
		found := j.run(patterns[name])
		require.Len(t, found, 2, name)
		assert.Equal(t, "[4] true [1] false", fmt.Sprint(found[0].Ranks, found[0].Lasts, found[1].Ranks, found[1].Lasts), name)
		assert.InDelta(t, 52, found[1].Since.Seconds(), 8, name)
		assert.InDelta(t, 112, found[1].Until.Seconds(), 8, name)
		assert.InDelta(t, 132, found[0].Since.Seconds(), 8, name)
		assert.InDelta(t, 1.2, float64(found[0].Busy)/float64(found[0].Usual), 0.04, name)
	}
}

func TestWholeHost(t *testing.T) {
	for _, name := range []string{"collective", "halo"} {
		for _, size := range []int{8, 400} {
			found := newJob(size, 1, time.Second, 0.05, slowIf(func(rank, _ int) bool { return rank/4 == 1 })).run(patterns[name])
			require.Len(t, found, 1, name)
			assert.Equal(t, []int{4, 5, 6, 7}, found[0].Ranks, name)
			assert.True(t, found[0].WholeHost && found[0].Host == "n1", name)
		}
	}
	found := newJob(8, 1, time.Second, 0.05, slowIf(func(rank, _ int) bool { return rank == 4 || rank == 5 })).run(patterns["collective"])
	require.Equal(t, []int{4, 5}, blamed(found))
	assert.False(t, found[0].WholeHost || found[1].WholeHost, "half of a host is not the whole")
}

func TestRanksWithLessToDo(t *testing.T) {
	for name, pattern := range patterns {
		for _, share := range []float64{0, 0.5} {
			light := func(rank, _ int) float64 { return map[bool]float64{true: share, false: 1}[rank == 0] }
			assert.Empty(t, newJob(6, 1, time.Second, 0.05, light).run(pattern), "%s, where rank 0 has %v of the work", name, share)
		}
	}
	hidden := func(rank, _ int) float64 { return []float64{0, 1, 1.2}[rank] }
	assert.Equal(t, []int{2}, blamed(newJob(3, 1, time.Second, 0.05, hidden).run(patterns["collective"])), "a rank that only waits hides no straggler")
	alone := func(rank, _ int) float64 { return float64(rank / 5) }
	assert.Equal(t, []int{5}, blamed(newJob(6, 1, time.Second, 0.05, alone).run(patterns["collective"])), "one rank works for all")
}

func TestNobodyWaitsForABusyRankApart(t *testing.T) {
	j := newJob(5, 1, time.Second, 0.3, func(int, int) float64 { return 1 })
	assert.Empty(t, j.run(func(j *job, step int) {
		j.workAll(step)
		j.meet(0, 4)
		j.now[4] = j.now[0]
	}))
}

func TestDealerGetsNoBlame(t *testing.T) {
	for _, size := range []int{2, 3, 6} {
		for _, dealing := range []float64{0, 0.5} {
			j := newJob(size, 1, time.Second, 0.5, func(rank, _ int) float64 { return []float64{dealing, 1, 1, 1, 1, 1.2}[rank] })
			for worker := 1; worker < size; worker++ {
				j.work(worker, 0)
			}
			assert.Empty(t, j.run(func(j *job, step int) {
				worker := 1 + slices.Index(j.now[1:], slices.Min(j.now[1:]))
				j.wait(0, j.now[worker], First(worker))
				j.work(0, step)
				j.wait(worker, j.now[0], Named(0))
				j.work(worker, step)
			}), "%d ranks, dealing %v", size, dealing)
		}
	}
}

func TestDeadRankHidesNothing(t *testing.T) {
	j := newJob(6, 1, time.Second, 0.05, slowIf(func(rank, _ int) bool { return rank == 2 }))
	assert.Equal(t, []int{2}, blamed(j.run(func(j *job, step int) {
		j.workAll(step)
		if step < 50 {
			j.meet(0, 6)
			j.ranks[5].Length = time.Duration(j.now[5])
		} else {
			j.meet(0, 5)
		}
	})))
}

func TestHistoryKeepsItsSumAsItWidens(t *testing.T) {
	var h History
	var want, got int64
	for start := int64(1); start < 1<<60; start *= 3 {
		h.Add(start, 2*start, start/2, Named(1), 1)
		want += start / 2
	}
	for _, w := range h.Windows {
		got += w.Waited
	}
	assert.Equal(t, want, got)
}
