package straggler

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Every rank behind a straggler waits, whether for it or for one between them. So at the end
// of a chain of waits is a rank that works for longer than is usual, and that another waits for.
const (
	// slower is the factor by which a straggler works longer than is usual over an episode, and slowerInPeriod that by which one period counts as slow.
	slower, slowerInPeriod = 1.10, 1.04
	// slowerAtEdge lies between those. An episode begins and ends where the rank crosses it.
	slowerAtEdge = 1.08
	// leastLoss is the share of the time that a straggler must cost the others.
	leastLoss = 0.03
	// An episode has so many periods at least, and the rank is slower in that share of them.
	shortestEpisode, steadiness = 4, 0.7
	// shortestByMessages is the fewest periods for an episode that only messages show.
	shortestByMessages = 12
	// margin is the standard deviations by which a straggler must stand out from the most that chance would give.
	margin = 1.75
	// mostFindings keeps the search of hosts linear in the job's size.
	mostFindings = 16
)

// Finding is an episode in which one rank, or all of a host, held the others up.
type Finding struct {
	Ranks     []int
	Host      string
	WholeHost bool
	// Since and Until are counted from the job's start. Lasts says that the episode reaches the rank's last sign of life.
	Since, Until time.Duration
	Lasts        bool
	// InBursts says that it was balanced for a part of that time.
	InBursts bool
	// Busy is the time that it spent outside MPI meanwhile, and Usual that of an ordinary rank.
	Busy, Usual time.Duration
}

// episode is the periods from first to before end, with the sums of their busy and usual shares.
type episode struct {
	rank, first, end int
	busy, usual      float64
	inBursts         bool
}

// Find returns the episodes in which a rank or a host has held the others up, the costliest first. It may widen the ranks' windows.
func Find(ranks []Rank) (findings []Finding) {
	ranks = slices.DeleteFunc(slices.Clone(ranks), func(r Rank) bool { return r.Length <= 0 || r.Start < 0 })
	if len(ranks) < 2 {
		return nil
	}
	t := newTable(ranks)
	episodes := t.episodes()
	slices.SortStableFunc(episodes, func(a, b episode) int { return cmp.Compare(b.busy-b.usual, a.busy-a.usual) })
	for _, s := range episodes {
		f := t.describe(s)
		if slices.ContainsFunc(findings, f.isPartOf) {
			continue
		}
		hostRanks := t.slowHost(s)
		if hostRanks != nil {
			f.Ranks, f.WholeHost = hostRanks, true
		}
		findings = append(findings, f)
		if len(findings) == mostFindings {
			break
		}
	}
	return findings
}

func (f Finding) isPartOf(other Finding) bool {
	return other.WholeHost && other.Host == f.Host && f.Since < other.Until && other.Since < f.Until
}

func (t *table) describe(s episode) Finding {
	r, period := t.ranks[s.rank], float64(t.period)
	f := Finding{Ranks: []int{r.Number}, Host: r.Host, InBursts: s.inBursts, Busy: time.Duration(s.busy * period), Usual: time.Duration(s.usual * period)}
	f.Since, f.Until = time.Duration(s.first)*t.period, time.Duration(s.end)*t.period
	f.Lasts = r.Start+r.Length-f.Until < 2*t.period
	return f
}

func (t *table) episodes() (episodes []episode) {
	var shares []float64
	for _, r := range t.ranks {
		shares = append(shares, r.busy())
	}
	idle := IdleShare * slices.Max(shares)
	ordinary := lowerMedian(slices.DeleteFunc(slices.Clone(shares), func(share float64) bool { return share < idle }))
	// Among so many cells, chance alone puts one that many standard deviations from the mean.
	chance := math.Sqrt(2 * math.Log(float64(len(t.ranks)*len(t.usual))))
	s := search{table: t, usual: make([]float32, len(t.usual)), noiseLimit: (chance + margin) * t.noise()}
	surpluses := t.surpluses(shares, idle)
	for s.rank, s.row = range t.cells {
		s.surplus = surpluses[s.rank]
		copy(s.usual, t.usual)
		// In a pipeline, the ranks before a straggler run ahead and are just as busy, until they wait at the end.
		if shares[s.rank] >= slower*ordinary {
			for p, c := range s.row {
				if c.present && c.busy >= slower*c.directWaiterBusy && c.busy < slowerInPeriod*s.usual[p] {
					s.usual[p] = c.directWaiterBusy
				}
			}
		}
		episodes = append(episodes, s.withBursts(s.appendEpisodes(nil, 0, len(s.row)))...)
	}
	return episodes
}

// search looks for the episodes of one rank, whose cells are in row.
type search struct {
	table *table
	rank  int
	row   []cell
	usual []float32
	// noiseLimit is the least excess of a single period that is no noise.
	noiseLimit float64
	// surplus is its extra work in the whole run, or 0 if that does not stand out.
	surplus float64
}

func (c cell) isAwaited() bool { return c.present && c.busy > slowerInPeriod*c.waiterBusy }

// greatestStretch finds the periods with the greatest sum of values, in all of which the rank is there, by Kadane's method. End is 0 if no sum is positive.
func (s search) greatestStretch(from, to int, value func(p int) float32) (first, end int) {
	var best, sum float32
	for p := from; p < to; p++ {
		sum += value(p)
		if sum <= 0 || !s.row[p].present {
			sum, from = 0, p+1
		} else if sum > best {
			best, first, end = sum, from, p+1
		}
	}
	return first, end
}

// appendEpisodes takes the stretch with the greatest excess, and then looks on both sides of it.
func (s search) appendEpisodes(episodes []episode, from, to int) []episode {
	found := episode{rank: s.rank}
	found.first, found.end = s.greatestStretch(from, to, func(p int) float32 {
		excess := s.row[p].busy - slowerAtEdge*s.usual[p]
		if !s.row[p].isAwaited() {
			return min(excess, -leastLoss)
		}
		return excess
	})
	if found.end == 0 {
		return episodes
	}
	// The turns of ranks that are late one after another have gaps too, but leave no surplus.
	gapFirst, gapEnd, hasGap := s.gap(found)
	if hasGap && s.surplus > 0 {
		return s.appendEpisodes(s.appendEpisodes(episodes, from, gapFirst), gapEnd, to)
	}
	if s.measure(&found) {
		episodes = append(episodes, found)
	}
	return s.appendEpisodes(s.appendEpisodes(episodes, from, found.first), found.end, to)
}

// measure fills in the episode's sums, and tells whether it is long, steady and costly enough to report.
func (s search) measure(found *episode) bool {
	found.busy, found.usual = s.sums(found.first, found.end)
	var slow, awaited, byName float64
	for p := found.first; p < found.end; p++ {
		if s.row[p].busy > slowerInPeriod*s.usual[p] {
			slow++
		}
		if s.row[p].isAwaited() {
			awaited++
		}
		if s.row[p].directWaiterBusy <= s.row[p].waiterBusy {
			byName++
		}
	}
	periods, excess := float64(found.end-found.first), found.busy-found.usual
	lasts := periods >= shortestEpisode && slow >= steadiness*periods && 2*awaited >= periods
	leastExcess := max(leastLoss*periods, s.noiseLimit*math.Sqrt(periods))
	if !lasts || found.busy < slower*found.usual || excess < leastExcess {
		return false
	}
	inEpisode, inRun, known := s.table.slowness(*found)
	if !known {
		return true
	}
	// Buffered messages hide a part of the noise. So an episode that they may have made must show in the whole run's work too.
	keepsStep := found.busy < slower*inEpisode*found.usual && (2*byName < periods || periods >= shortestByMessages)
	return inEpisode >= slower && found.busy*(1-1/inEpisode) >= leastExcess && (keepsStep || inRun >= slowerAtEdge)
}

// slowHost returns the working ranks of the episode's host, if they are several and nearly all slow, and the job has another host.
func (t *table) slowHost(s episode) (hostRanks []int) {
	slow, hasOthers := 0, false
	for i, r := range t.ranks {
		if r.Host != t.ranks[s.rank].Host {
			hasOthers = true
			continue
		}
		var busy, usual, idle float64
		for p := s.first; p < s.end; p++ {
			c := t.cells[i][p]
			if c.present {
				busy, usual, idle = busy+float64(c.busy), usual+s.usual/float64(s.end-s.first), idle+float64(t.idle[p])
			}
		}
		if busy > idle {
			hostRanks = append(hostRanks, r.Number)
		}
		if busy > idle && busy >= max(slowerAtEdge*usual, usual+(s.busy-s.usual)/3) {
			slow++
		}
	}
	if !hasOthers || slow < 2 || slow < len(hostRanks)-len(hostRanks)/8 {
		return nil
	}
	return hostRanks
}
