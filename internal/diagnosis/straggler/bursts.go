package straggler

import (
	"math"
	"time"
)

// Extra work that comes in bursts looks like noise from one period to the next. It shows in the sums of the whole run,
// where the measure of chance is the other ranks' noise alone. Ranks that take turns at being late have equal sums.

const (
	// mostEpisodes is how many episodes of one rank are reported one by one. If it has more, they become one finding.
	mostEpisodes = 3
	// explained is the share of a rank's extra work that its episodes must have, to stand for all of it.
	explained = 0.7
	// A balanced stretch separates two episodes if it lasts for 1/gapsInRun of the run, and for as long as the shortest episode.
	gapsInRun = 8
	// leastBurst is what bursts must cost if they fill fewer periods than an episode. A smaller cost may come from a short job's start or end.
	leastBurst = time.Second
)

// surpluses returns how much more each rank has worked in the whole run than an ordinary one, in periods. It is 0 where chance may have made that.
func (t *table) surpluses(shares []float64, idle float64) []float64 {
	surpluses := make([]float64, len(t.cells))
	var sums, variances, bounds []float64
	for i, row := range t.cells {
		var squares float64
		for p, c := range row {
			if c.present {
				excess := float64(c.busy - t.usual[p])
				surpluses[i], squares = surpluses[i]+excess, squares+excess*excess
			}
		}
		if shares[i] >= idle {
			sums, variances = append(sums, surpluses[i]), append(variances, squares)
			bounds = append(bounds, t.ranks[i].History.Squares/float64(t.period)/float64(t.period))
		}
	}
	// A difference has the noise of two ranks. Among a few ranks, each is often the median itself, which hides much of that.
	const hidden = 2 * 10
	// A burst goes through a halo as a wave of waits, which looks like noise. But a stretch of work hardly varies by more than its own length.
	variance := min(hidden*lowerMedian(variances), 2*lowerMedian(bounds))
	if len(variances) == 2 { // The less busy of two is the median throughout, and shows no noise.
		variance = lowerMedian(bounds)
	}
	chance := math.Sqrt(2 * math.Log(float64(len(t.ranks))))
	least := max(leastLoss*float64(len(t.usual)), (chance+margin)*math.Sqrt(variance))
	ordinary := lowerMedian(sums)
	for i := range surpluses {
		surpluses[i] -= ordinary
		if surpluses[i] < least || math.IsNaN(least) {
			surpluses[i] = 0
		}
	}
	return surpluses
}

// findStalls marks the waits that findWaiters leaves out where other ranks still work, as those far from a burst do in a halo.
func (t *table) findStalls() {
	stalled := make([]map[Whom]bool, len(t.usual))
	for p := range stalled {
		stalled[p] = map[Whom]bool{}
	}
	for i, row := range t.cells {
		if t.ranks[i].busy() < IdleShare {
			continue
		}
		for p, c := range row {
			if c.present && c.busy < t.idle[p] {
				stalled[p][c.whom] = true
			}
		}
	}
	for p := range stalled {
		for whom := range stalled[p] {
			for _, member := range t.members[whom] {
				t.cells[member][p].stalls = true
			}
			target, known := t.index[whom.rank()]
			if whom.kind() == kindNamed && known && !t.cells[target][p].whom.takesAny() {
				t.cells[target][p].stalls = true
			}
		}
	}
}

// gap returns the stretch within the episode in which the rank is least slow, if that is long and balanced.
func (s search) gap(within episode) (first, end int, found bool) {
	first, end = s.greatestStretch(within.first, within.end, func(p int) float32 { return slowerAtEdge*s.usual[p] - s.row[p].busy })
	busy, usual := s.sums(first, end)
	return first, end, end-first >= max(shortestEpisode, len(s.row)/gapsInRun) && busy < slowerInPeriod*usual
}

func (s search) sums(first, end int) (busy, usual float64) {
	for p := first; p < end; p++ {
		if s.row[p].present {
			busy, usual = busy+float64(s.row[p].busy), usual+float64(s.usual[p])
		}
	}
	return busy, usual
}

// withBursts puts one episode from the first burst to the last in place of the rank's episodes, if those are many or miss much of its surplus.
func (s search) withBursts(episodes []episode) []episode {
	var inEpisodes float64
	for _, found := range episodes {
		inEpisodes += found.busy - found.usual
	}
	whole, _ := s.sums(0, len(s.row))
	isMissed := inEpisodes < explained*s.surplus && whole >= slower*(whole-s.surplus)
	if s.surplus == 0 || !isMissed && len(episodes) <= mostEpisodes {
		return episodes
	}
	all := episode{rank: s.rank}
	var awaited float64
	slow := 0
	for p, c := range s.row {
		// A period with less than half of the mean surplus is no part of a burst.
		excess := float64(c.busy - s.usual[p])
		if c.stalls {
			excess = float64(c.busy)
		}
		if !c.isAwaited() && !c.stalls || 2*excess*float64(len(s.row)) < s.surplus {
			continue
		}
		if slow == 0 {
			all.first = p
		}
		all.end, slow, awaited = p+1, slow+1, awaited+excess
	}
	all.busy, _ = s.sums(all.first, all.end)
	all.usual = max(all.busy-s.surplus, 0)
	all.inBursts = slow < all.end-all.first
	isBrief := slow < shortestEpisode && s.surplus*float64(s.table.period) < float64(leastBurst)
	if isBrief || 2*awaited < s.surplus {
		return episodes
	}
	return []episode{all}
}
