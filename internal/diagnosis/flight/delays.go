package flight

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
)

// Delay is how long others have waited for a rank, in their recorded calls.
type Delay struct {
	Rank    int     `json:"rank"`
	Seconds float64 `json:"seconds"`
}

// arrivals is the ranks' starts of one collective.
type arrivals struct {
	latest, firstEnd int64
	last, count      int32
	// waited is the seconds from each start to the latest, summed.
	waited float64
}

// collectiveID is an object's ID, and the number of one of its collectives.
type collectiveID struct {
	id     uint64
	number uint32
}

// waits is who has waited for whom in the rings. Its times are seconds.
type waits struct {
	ranks map[int]*waiter
	turns map[collectiveID]*arrivals
	// members has the ranks that are known to belong to a group, each with the last of its collectives that their rings show.
	members map[straggler.Whom]map[int]lastCollective
	open    map[openKey]*openCollective
	// world is the group of all ranks, once a call has shown it. They are members even before their first collective.
	world straggler.Whom
	// peers belongs to the rank that is being added.
	peers map[int]float64
}

// waiter is one rank's part in the waits: how long it has waited, and how long others have waited for it.
type waiter struct {
	// caused is how long all others have waited for the rank, and longest how long any one has.
	caused, longest float64
	// own is how long it has waited for others, and forNext the greatest part of that, which was for next.
	own, forNext float64
	next         int
	// span is the time that its calls in the ring cover, and inCalls how much of that they take, collectives included.
	span, inCalls float64
	// cause is the rank at the end of its chain, once that is known.
	cause  *waiter
	number int
	onPath bool
	// recorded says that the rank has a record.
	recorded bool
}

func newWaits() *waits {
	return &waits{
		ranks: map[int]*waiter{}, turns: map[collectiveID]*arrivals{}, peers: map[int]float64{},
		members: map[straggler.Whom]map[int]lastCollective{}, open: map[openKey]*openCollective{},
	}
}

// waitsUntil reads the files again, for a job whose first failure was not the one that the headers had let expect.
func (j Job) waitsUntil(end time.Time) *waits {
	w := newWaits()
	j.each(func(region *Region, calls []Call, started int64) { w.addUntil(end, region, calls, started) })
	return w
}

// addUntil leaves out all that comes after a time by rank 0's clock, unless that is zero. It changes the region and the calls.
func (w *waits) addUntil(end time.Time, region *Region, calls []Call, started int64) {
	if !end.IsZero() {
		until := int64(end.Sub(time.Unix(0, started)))
		region.Alive, calls = min(region.Alive, max(until, 0)), callsUntil(calls, until)
	}
	w.add(region, calls, started)
}

func (w *waits) of(rank int) *waiter {
	if w.ranks[rank] == nil {
		w.ranks[rank] = &waiter{number: rank}
	}
	return w.ranks[rank]
}

func (k *waiter) waitFor(rank int, seconds float64) {
	k.own += seconds
	if seconds > k.forNext {
		k.next, k.forNext = rank, seconds
	}
}

// add charges a message's time to its peer, and a collective's to the rank that came last.
func (w *waits) add(region *Region, calls []Call, started int64) {
	rank := int(region.Rank)
	clear(w.peers)
	first, last, inCalls := int64(math.MaxInt64), int64(0), int64(0)
	for i := range calls {
		c := &calls[i]
		end := cmp.Or(c.End, max(region.Alive, c.Start))
		if !c.listens() {
			first, last, inCalls = min(first, c.Start), max(last, end), inCalls+end-c.Start
		}
		if c.Kind == Collective && !c.isRestored() {
			w.addArrival(rank, c, started, end)
		} else if c.Peer >= 0 && int(c.Peer) != rank && !c.listens() {
			w.of(int(c.Peer)).caused += float64(end-c.Start) / 1e9
			w.peers[int(c.Peer)] += float64(end-c.Start) / 1e9
		}
	}
	if region.Version < firstWithTotals { // Those name a wait's first request, which makes no chain, and list no groups.
		return
	}
	k := w.of(rank)
	k.recorded, k.span, k.inCalls = true, float64(max(last-first, 1))/1e9, float64(inCalls)/1e9
	w.addCollectives(region, calls, started)
	for peer, seconds := range w.peers {
		k.waitFor(peer, seconds)
		w.of(peer).longest = max(w.of(peer).longest, seconds)
	}
}

func (w *waits) addArrival(rank int, c *Call, started, end int64) {
	start := started + c.Start
	a := w.turns[collectiveID{c.ID, c.Turn}]
	if a == nil {
		a = &arrivals{latest: start, firstEnd: math.MaxInt64, last: int32(rank)}
		w.turns[collectiveID{c.ID, c.Turn}] = a
	}
	gap := float64(start-a.latest) / 1e9
	if gap > 0 {
		a.waited, a.latest, a.last = a.waited+gap*float64(a.count), start, int32(rank)
	} else {
		a.waited += min(-gap, float64(end-c.Start)/1e9)
	}
	a.count++
	if c.End != 0 {
		a.firstEnd = min(a.firstEnd, started+c.End)
	}
}

// isLateForWaiting tells whether a rank's own waits explain at least half of its lateness. They
// do not if the rank that it has waited for has itself waited that much longer, and so has worked less.
func (w *waits) isLateForWaiting(k *waiter) bool {
	if k.own == 0 || 2*k.own < k.longest {
		return false
	}
	next := w.of(k.next)
	return !next.recorded || 2*(next.inCalls/next.span*k.span-k.inCalls) <= max(k.longest, k.inCalls/10)
}

// causeOf follows the chain for as long as a rank is late for having waited.
// Where the chain closes, the cause is the rank of that cycle that has waited least.
func (w *waits) causeOf(k *waiter) *waiter {
	var path []*waiter
	for ; k.cause == nil && !k.onPath && w.isLateForWaiting(k); k = w.of(k.next) {
		k.onPath, path = true, append(path, k)
	}
	cause := cmp.Or(k.cause, k)
	if k.cause == nil && k.onPath {
		cause = slices.MinFunc(path[slices.Index(path, k):], func(a, b *waiter) int { return cmp.Compare(a.own, b.own) })
	}
	for _, link := range path {
		link.cause = cause
	}
	return cause
}

const (
	delaysShown = 3
	// leastDelay is the part of the longest delay below which another is only noise.
	leastDelay = 0.1
)

// delays charges each wait to the rank at the end of its chain, and returns the few ranks that have caused the most.
func (w *waits) delays() (delays []Delay) {
	w.chargeAbsent()
	inCollectives := map[*waiter]float64{}
	for _, a := range w.turns {
		if a.latest <= a.firstEnd { // Otherwise the others did not need that rank.
			k := w.of(int(a.last))
			k.caused += a.waited
			inCollectives[k] += a.waited / float64(max(a.count-1, 1))
		}
	}
	for k, seconds := range inCollectives {
		k.longest += seconds
	}
	charged := map[int]float64{}
	for _, k := range w.ranks {
		if k.caused > 0 {
			charged[w.causeOf(k).number] += k.caused
		}
	}
	for rank, seconds := range charged {
		delays = append(delays, Delay{rank, seconds})
	}
	slices.SortFunc(delays, func(a, b Delay) int { return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), a.Rank-b.Rank) })
	delays = delays[:min(len(delays), delaysShown)]
	return slices.DeleteFunc(delays, func(d Delay) bool { return d.Seconds < leastDelay*delays[0].Seconds })
}
