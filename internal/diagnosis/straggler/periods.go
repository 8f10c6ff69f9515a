package straggler

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// The run is cut into periods of a few steps each, since ranks take turns within a step.
const (
	stepsInPeriod              = 2
	shortestPeriod             = 32 * time.Millisecond
	fewestPeriods, mostPeriods = 8, 128
)

// IdleShare is the part of the busiest rank's work below which a rank only waits, and is no measure for the others.
const IdleShare = 0.05

// cell is one rank in one period. Its shares are of the time for which the rank was there.
type cell struct {
	// busy is the share outside MPI.
	busy float32
	// waiterBusy is the least busy share of a rank that has mainly waited for this one, and directWaiterBusy that of one which has named it.
	waiterBusy, directWaiterBusy float32
	calls                        float32
	whom                         Whom
	present                      bool
	// stalls says that a rank which works at other times has done nothing but wait for this one, or for its group.
	stalls bool
}

// table has a row of cells for each rank.
type table struct {
	ranks  []Rank
	period time.Duration
	cells  [][]cell
	// index has the row of each world rank, and members the rows of each group.
	index   map[int]int
	members map[Whom][]int
	// usual is the busy share of an ordinary rank in each period, and idle that below which a rank only waits.
	usual, idle []float32
}

func lowerMedian[T cmp.Ordered](values []T) (median T) {
	if len(values) == 0 {
		return median
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// busy returns the rank's share outside MPI in its whole life.
func (r Rank) busy() float64 {
	var waited float64
	for i := range r.History.Windows {
		waited += float64(r.History.Windows[i].Waited)
	}
	return min(max(1-waited/float64(r.Length), 0), 1)
}

// step estimates the time from one of the rank's longer stretches of work to the next.
func (r Rank) step() float64 {
	busy := r.busy()
	if busy < IdleShare || math.IsNaN(r.History.Squares) {
		return 0
	}
	return r.History.Squares / (busy * busy * float64(r.Length))
}

// usualStep is the median, unless a third of the ranks have far shorter steps. One long burst
// makes all of a rank's steps seem long, and two of three ranks may have one.
func usualStep(steps []float64) float64 {
	const farShorter = 3
	slices.Sort(steps)
	median, short := lowerMedian(steps), steps[(len(steps)-1)/3]
	if short > 0 && farShorter*short < median {
		return short
	}
	return median
}

func newTable(ranks []Rank) *table {
	var span time.Duration
	var steps []float64
	for _, r := range ranks {
		r.History.cover(int64(r.Length))
		span, steps = max(span, r.Start+r.Length), append(steps, r.step())
	}
	period := time.Duration(min(max(stepsInPeriod*usualStep(steps), 0), float64(span/fewestPeriods)))
	periods := max(int(span/max(period, span/mostPeriods, shortestPeriod)), 1)
	t := &table{ranks: ranks, period: span / time.Duration(periods), usual: make([]float32, periods), idle: make([]float32, periods)}
	t.index, t.members = map[int]int{}, map[Whom][]int{}
	for i, r := range ranks {
		t.cells, t.index[r.Number] = append(t.cells, t.row(r, periods)), i
		for _, g := range &r.History.Groups {
			if g.kind() == kindGroup {
				t.members[g] = append(t.members[g], i)
			}
		}
	}
	for p := range periods {
		t.findWaiters(p, t.findUsual(p))
	}
	t.findStalls()
	return t
}

// row shares the rank's windows out among the periods.
func (t *table) row(r Rank, periods int) []cell {
	cells, shift := make([]cell, periods), r.History.shift()
	for p := range cells {
		from := int64(max(time.Duration(p)*t.period-r.Start, 0))
		to := int64(min(time.Duration(p+1)*t.period-r.Start, r.Length))
		if to-from <= int64(t.period/2) {
			continue
		}
		var sum Window
		var calls float64
		for i := from >> shift; i <= (to-1)>>shift; i++ {
			w, start, end := &r.History.Windows[i], i<<shift, min((i+1)<<shift, int64(r.Length))
			part := float64(min(end, to)-max(start, from)) / float64(end-start)
			sum.Waited, calls = sum.Waited+int64(part*float64(w.Waited)), calls+part*float64(w.Calls)
			sum.vote(w.Whom, int64(part*float64(w.Lead)))
		}
		busy := min(max(1-float32(sum.Waited)/float32(to-from), 0), 1)
		cells[p] = cell{busy: busy, waiterBusy: 1, directWaiterBusy: 1, whom: sum.Whom, present: true, calls: float32(calls)}
	}
	return cells
}

// findUsual sets usual and idle for a period, and tells whether the ranks that only wait are the ordinary ones. They are if one rank
// works alone, or if they are the majority and keep step with the rest. Otherwise they are dealers, spares, or at the ends of a pipeline.
func (t *table) findUsual(p int) (idleIsUsual bool) {
	for _, row := range t.cells {
		t.idle[p] = max(t.idle[p], IdleShare*row[p].busy)
	}
	var working, idle []float32
	keepingStep := 0
	for _, row := range t.cells {
		c := row[p]
		switch {
		case !c.present:
		case c.busy >= t.idle[p]:
			working = append(working, c.busy)
		default:
			idle = append(idle, c.busy)
			if c.calls > 0 {
				keepingStep++
			}
		}
	}
	if len(working) == 1 && len(idle) > 0 || keepingStep > len(working) {
		t.usual[p] = lowerMedian(idle)
		return true
	}
	t.usual[p] = lowerMedian(working)
	return false
}

// findWaiters notes in each cell of a period how busy the ranks were that have waited for it.
func (t *table) findWaiters(p int, idleIsUsual bool) {
	ofGroups, ofAll := map[Whom]float32{}, float32(1)
	for _, row := range t.cells {
		c := row[p]
		if !c.present || c.busy < t.idle[p] && !idleIsUsual {
			continue
		}
		target, known := t.index[c.whom.rank()]
		kind := c.whom.kind()
		switch {
		case (kind == kindNamed || kind == kindFirst) && (!known || t.areDealing(c, t.cells[target][p], idleIsUsual)):
		case kind == kindNamed, kind == kindFirst:
			awaited := &t.cells[target][p]
			awaited.waiterBusy, awaited.directWaiterBusy = min(awaited.waiterBusy, c.busy), min(awaited.directWaiterBusy, c.busy)
		case kind == kindGroup && len(t.members[c.whom]) > 1:
			if least, seen := ofGroups[c.whom]; !seen || c.busy < least {
				ofGroups[c.whom] = c.busy
			}
		case kind == kindGroup, kind == Unknown:
			ofAll = min(ofAll, c.busy)
		}
	}
	for g, busy := range ofGroups {
		for _, member := range t.members[g] {
			t.cells[member][p].waiterBusy = min(t.cells[member][p].waiterBusy, busy)
		}
	}
	for _, row := range t.cells {
		row[p].waiterBusy = min(row[p].waiterBusy, ofAll)
	}
}

// areDealing tells a dealer and its worker from a straggler and a rank behind it. A dealer takes messages from any rank, and its workers
// name it. Its own wait shows that a rank is late only where other ranks work too, and can be compared with that one.
func (t *table) areDealing(waiter, awaited cell, idleIsUsual bool) bool {
	if waiter.whom.kind() == kindNamed {
		return awaited.whom.takesAny()
	}
	return idleIsUsual || len(t.ranks) == 2 && awaited.whom.kind() == kindNamed
}

// noise estimates the standard deviation of the difference between two ranks' busy shares. It goes by
// the changes from one period to the next, to which a rank that is slow throughout adds nothing.
func (t *table) noise() float64 {
	const meanChange = 2 / math.SqrtPi // This is that of a normal distribution whose deviation is 1.
	var sum, count float64
	for p := 1; p < len(t.usual); p++ {
		last, hasLast := float32(0), false
		for _, row := range t.cells {
			if !row[p-1].present || !row[p].present || row[p-1].busy < t.idle[p-1] || row[p].busy < t.idle[p] {
				continue
			}
			change := row[p].busy - row[p-1].busy
			if hasLast {
				sum, count = sum+math.Abs(float64(change-last)), count+1
			}
			last, hasLast = change, true
		}
	}
	return sum / max(count, 1) / meanChange
}
