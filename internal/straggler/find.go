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
	// slower is how much longer it must work in all, and slowerInPeriod how much for one period to count.
	slower, slowerInPeriod = 1.10, 1.04
	// turningPoint lies between those. A spell begins and ends where the rank crosses it.
	turningPoint = 1.08
	// leastLoss is the share of the time that it must cost the others.
	leastLoss = 0.03
	// A spell has so many periods at least, and the rank is slower in that share of them.
	shortestSpell, steadiness = 4, 0.7
	// shortestByMessages is the least for a spell that only messages show.
	shortestByMessages = 12
	// margin is the standard deviations by which it must stand out from the most that chance would give.
	margin = 1.75
	// mostFindings keeps the search of hosts linear in the job's size.
	mostFindings = 16
)

// Finding is a spell in which one rank, or all of a host, held the others up.
type Finding struct {
	Ranks     []int
	Host      string
	WholeHost bool
	// Since and Until are counted from the job's start. Lasts says that the spell reaches the rank's last sign of life.
	Since, Until time.Duration
	Lasts        bool
	// InBursts says that it was balanced for a part of that time.
	InBursts bool
	// Busy is the time that it spent outside MPI meanwhile, and Usual that of an ordinary rank.
	Busy, Usual time.Duration
}

// spell is the periods from first to before end, with the sums of their busy and usual shares.
type spell struct {
	rank, first, end int
	busy, usual      float64
	inBursts         bool
}

// Find returns the costliest spells first. It may widen the ranks' windows.
func Find(ranks []Rank) (findings []Finding) {
	ranks = slices.DeleteFunc(slices.Clone(ranks), func(r Rank) bool { return r.Length <= 0 || r.Start < 0 })
	if len(ranks) < 2 {
		return nil
	}
	t := newTable(ranks)
	spells := t.spells()
	slices.SortStableFunc(spells, func(a, b spell) int { return cmp.Compare(b.busy-b.usual, a.busy-a.usual) })
	for _, s := range spells {
		f := t.describe(s)
		if slices.ContainsFunc(findings, f.isPartOf) {
			continue
		}
		if mates := t.slowHost(s); mates != nil {
			f.Ranks, f.WholeHost = mates, true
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

func (t *table) describe(s spell) Finding {
	r, period := t.ranks[s.rank], float64(t.period)
	f := Finding{Ranks: []int{r.Number}, Host: r.Host, InBursts: s.inBursts, Busy: time.Duration(s.busy * period), Usual: time.Duration(s.usual * period)}
	f.Since, f.Until = time.Duration(s.first)*t.period, time.Duration(s.end)*t.period
	f.Lasts = r.Start+r.Length-f.Until < 2*t.period
	return f
}

func (t *table) spells() (spells []spell) {
	var shares []float64
	for _, r := range t.ranks {
		shares = append(shares, r.busy())
	}
	idle := IdleShare * slices.Max(shares)
	ordinary := lowerMedian(slices.DeleteFunc(slices.Clone(shares), func(share float64) bool { return share < idle }))
	// Of so many cells, chance alone puts one that far out.
	chance := math.Sqrt(2 * math.Log(float64(len(t.ranks)*len(t.usual))))
	s := search{table: t, usual: make([]float32, len(t.usual)), bar: (chance + margin) * t.noise()}
	surpluses := t.surpluses(shares, idle)
	for s.rank, s.row = range t.cells {
		s.surplus = surpluses[s.rank]
		copy(s.usual, t.usual)
		// In a pipeline, the ranks before a straggler run ahead and are just as busy, until they wait at the end.
		if shares[s.rank] >= slower*ordinary {
			for p, c := range s.row {
				if c.there && c.busy >= slower*c.direct && c.busy < slowerInPeriod*s.usual[p] {
					s.usual[p] = c.direct
				}
			}
		}
		spells = append(spells, s.withBursts(s.appendSpells(nil, 0, len(s.row)))...)
	}
	return spells
}

// search looks at one rank.
type search struct {
	table *table
	rank  int
	row   []cell
	usual []float32
	// bar is the least excess of a single period that is no noise.
	bar float64
	// surplus is its extra work in the whole run, or 0 if that does not stand out.
	surplus float64
}

func (c cell) isAwaited() bool { return c.there && c.busy > slowerInPeriod*c.follower }

// appendSpells takes the stretch with the greatest excess, by Kadane's method, and then looks on both sides of it.
func (s search) appendSpells(spells []spell, from, to int) []spell {
	var best, sum float32
	found, first := spell{rank: s.rank}, from
	for p := from; p < to; p++ {
		excess := s.row[p].busy - turningPoint*s.usual[p]
		if !s.row[p].isAwaited() {
			excess = min(excess, -leastLoss)
		}
		sum += excess
		if sum <= 0 || !s.row[p].there {
			sum, first = 0, p+1
		} else if sum > best {
			best, found.first, found.end = sum, first, p+1
		}
	}
	if best == 0 {
		return spells
	}
	// The turns of ranks that are late one after another have gaps too, but leave no surplus.
	if first, end, parted := s.gap(found); parted && s.surplus > 0 {
		return s.appendSpells(s.appendSpells(spells, from, first), end, to)
	}
	if s.measure(&found) {
		spells = append(spells, found)
	}
	return s.appendSpells(s.appendSpells(spells, from, found.first), found.end, to)
}

// measure fills in the sums, and tells whether the spell deserves blame.
func (s search) measure(found *spell) bool {
	var slow, awaited, byName float64
	for p := found.first; p < found.end; p++ {
		found.busy, found.usual = found.busy+float64(s.row[p].busy), found.usual+float64(s.usual[p])
		if s.row[p].busy > slowerInPeriod*s.usual[p] {
			slow++
		}
		if s.row[p].isAwaited() {
			awaited++
		}
		if s.row[p].direct <= s.row[p].follower {
			byName++
		}
	}
	periods, excess := float64(found.end-found.first), found.busy-found.usual
	lasts := periods >= shortestSpell && slow >= steadiness*periods && 2*awaited >= periods
	leastExcess := max(leastLoss*periods, s.bar*math.Sqrt(periods))
	if !lasts || found.busy < slower*found.usual || excess < leastExcess {
		return false
	}
	inSpell, inRun, known := s.table.slowness(*found)
	if !known {
		return true
	}
	// Buffered messages hide a part of the noise. So a spell that they may have made must show in the whole run's work too.
	keepsStep := found.busy < slower*inSpell*found.usual && (2*byName < periods || periods >= shortestByMessages)
	return inSpell >= slower && found.busy*(1-1/inSpell) >= leastExcess && (keepsStep || inRun >= turningPoint)
}

// slowHost returns the working ranks of the spell's host, if they are several and nearly all slow, and the job has another host.
func (t *table) slowHost(s spell) (mates []int) {
	slow, hasOthers := 0, false
	for i, r := range t.ranks {
		if r.Host != t.ranks[s.rank].Host {
			hasOthers = true
			continue
		}
		var busy, usual, idle float64
		for p := s.first; p < s.end; p++ {
			if c := t.cells[i][p]; c.there {
				busy, usual, idle = busy+float64(c.busy), usual+s.usual/float64(s.end-s.first), idle+float64(t.idle[p])
			}
		}
		if busy > idle {
			mates = append(mates, r.Number)
		}
		if busy > idle && busy >= max(turningPoint*usual, usual+(s.busy-s.usual)/3) {
			slow++
		}
	}
	if !hasOthers || slow < 2 || slow < len(mates)-len(mates)/8 {
		return nil
	}
	return mates
}
