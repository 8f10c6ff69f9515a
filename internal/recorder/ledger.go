package recorder

import (
	"time"

	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/flight"
	"github.com/mpiguard/mpiguard/internal/straggler"
)

// ledger divides a rank's time among its calls, so that each moment counts once. A rank is in MPI while any call is in
// progress, apart from a listener's, and calls that overlap get equal parts. Its times are nanoseconds since the start.
type ledger struct {
	*flight.Totals
	// lanes grows to the most goroutines that have made calls lately. A ticket is one more than an index.
	lanes  []lane
	index  map[uintptr]int
	unused []int
	// recent is the index of the lane that was last looked for.
	recent int

	// waiting counts the calls that get a part. Each of them that has been there all along would have got share by now.
	waiting int
	share   int64
	// outside is the time outside MPI that no call has followed yet, and inMPI all the time that is booked.
	outside, inMPI int64
	// sorted is when the listeners were last looked for.
	sorted int64
}

// lane is a goroutine, or a thread of foreign code.
type lane struct {
	id uintptr
	// inside and outside are its recent time in calls and between them, and ended is when it left the last.
	inside, outside, ended int64
	// listens says that it only waits for messages, beside another lane that works.
	listens bool

	// The rest describes its call, while open is set.
	open bool
	entry
	start, share int64
	// shown is one more than the call's index in Totals.Open, or 0.
	shown int
}

// entry is what the ledger needs to know of a call.
type entry struct {
	// op is nil for a foreign call.
	op    *call.Op
	bytes int64
	// number is the call's in the ring, or 0.
	number uint64
	whom   straggler.Whom
	row    uint16
	// receives says that a listener could make the call. One in the background gets no part of the rank's time.
	receives, collective, background bool
}

const (
	lanesKept = 32
	// A lane works if it spends more than that part of its time between calls.
	leastWork = 10
	// A lane is judged once it has had these times in calls, or between them.
	leastListening, leastWorking = int64(10 * time.Millisecond), int64(time.Millisecond)
	// memory is the time after which a lane's past counts half.
	memory = int64(10 * time.Second)
)

// init takes the goroutine that has started MPI, whose time before its first call is work.
func (l *ledger) init(totals *flight.Totals, starter uintptr) {
	l.Totals, l.index = totals, make(map[uintptr]int, lanesKept)
	l.lanes, l.unused = make([]lane, 0, lanesKept), make([]int, 0, lanesKept)
	l.addLane(starter)
}

// find gives nil for a lane that has made no call lately.
func (l *ledger) find(id uintptr) *lane {
	if l.lanes[l.recent].id != id {
		i, known := l.index[id]
		if !known {
			return nil
		}
		l.recent = i
	}
	return &l.lanes[l.recent]
}

func (l *ledger) addLane(id uintptr) *lane {
	if last := len(l.unused) - 1; last >= 0 {
		l.recent, l.unused = l.unused[last], l.unused[:last]
	} else {
		l.recent, l.lanes = len(l.lanes), append(l.lanes, lane{})
	}
	l.index[id], l.lanes[l.recent] = l.recent, lane{id: id, ended: l.Latest}
	return &l.lanes[l.recent]
}

// advance ignores a time that is past, since foreign calls come in late, and the clock may be set back a little.
func (l *ledger) advance(now int64) {
	passed := max(now-l.Latest, 0)
	l.Latest += passed
	switch l.waiting {
	case 0:
		l.outside += passed
	case 1:
		l.share += passed
	default:
		l.share += passed / int64(l.waiting)
	}
}

func (k *lane) works(inside int64) bool { return k.outside*leastWork > inside }

// begin takes what find has given for a lane with no open call, and returns its ticket. The lane then has the entry as it is in force.
func (l *ledger) begin(k *lane, id uintptr, e *entry, now int64) (*lane, uint64) {
	l.advance(max(now, 1))
	if k == nil {
		k = l.addLane(id)
	}
	k.outside += l.Latest - k.ended
	if l.waiting > 0 && l.Latest-l.sorted >= leastWorking && k.outside >= leastWorking && k.works(k.inside) {
		l.findListeners()
	}
	k.listens = k.listens && !e.collective && !k.works(k.inside)
	k.open, k.entry, k.start, k.share = true, *e, l.Latest, l.share
	k.background = k.background || k.listens && k.receives
	row := &l.Rows[e.row]
	row.Count++
	row.Bytes += e.bytes
	if !k.background {
		l.waiting++
		l.followWork(row)
	}
	return k, uint64(l.recent + 1)
}

// followWork gives the row the time outside MPI that has led up to its call.
func (l *ledger) followWork(row *flight.Row) {
	if l.outside > 0 {
		row.Before += l.outside
		l.History.Squares += float64(l.outside) * float64(l.outside)
		l.outside = 0
	}
}

// findListeners runs when a lane that works begins a call. So the rank was working while the listeners seemed to make it wait.
func (l *ledger) findListeners() {
	l.sorted = l.Latest
	for i := range l.lanes {
		k := &l.lanes[i]
		inside := k.inside + l.Latest - k.start
		if k.open && k.receives && !k.background && inside >= leastListening && !k.works(inside) {
			k.listens, k.background = true, true
			l.waiting--
			l.outside += l.share - k.share
			l.hide(k)
		}
	}
}

// soFar returns what the lane's call has come to.
func (l *ledger) soFar(k *lane) flight.OpenCall {
	if k.background {
		return flight.OpenCall{Start: k.start, Time: l.Latest - k.start, Whom: k.whom, Row: k.row, Listens: 1}
	}
	return flight.OpenCall{Start: k.start, Time: l.share - k.share, Whom: k.whom, Row: k.row}
}

func (l *ledger) end(k *lane, now int64) {
	l.advance(now)
	l.hide(k)
	c := l.soFar(k)
	l.Book(c, l.Latest, 1)
	if !k.background {
		l.waiting--
		l.inMPI += c.Time
	}
	k.open, k.ended, k.inside = false, l.Latest, k.inside+l.Latest-k.start
	if k.inside+k.outside > 2*memory {
		k.inside, k.outside = k.inside/2, k.outside/2
	}
}

func (l *ledger) hide(k *lane) {
	if k.shown != 0 {
		l.Open[k.shown-1].Start, k.shown = 0, 0
	}
}

// amend replaces the bytes of the lane's call.
func (l *ledger) amend(k *lane, bytes int64) {
	l.Rows[k.row].Bytes += bytes - k.bytes
	k.bytes = bytes
}

// addBulk books foreign calls that lie between start and end, and of which only the sums are left.
func (l *ledger) addBulk(e *entry, count, waited, start, end int64) {
	l.advance(end)
	row := &l.Rows[e.row]
	row.Count += count
	row.Bytes += e.bytes
	// Threads of foreign code may have overlapped, and other calls may have had their parts of that time.
	waited = max(min(waited, end-start, l.Latest-l.inMPI), 0)
	l.Book(flight.OpenCall{Start: max(start, 0), Time: waited, Whom: e.whom, Row: e.row}, max(end, start, 0), uint32(count))
	l.inMPI += waited
	l.outside -= waited
}

// showOpenCalls lets a reader see the calls in progress, and forgets lanes if there are many. Listeners get the places that are left.
func (l *ledger) showOpenCalls(now int64) {
	l.advance(now)
	shown := 0
	for _, background := range []bool{false, true} {
		for i := range l.lanes {
			k := &l.lanes[i]
			if !k.open || k.background != background {
				continue
			}
			k.shown = 0
			if shown < len(l.Open) {
				l.Open[shown], k.shown = l.soFar(k), shown+1
				shown++
			}
		}
	}
	clear(l.Open[shown:])
	for i := 1; i < len(l.lanes) && len(l.index) > lanesKept; i++ {
		if k := &l.lanes[i]; k.id != 0 && !k.open && l.Latest-k.ended > memory {
			delete(l.index, k.id)
			*k, l.unused = lane{}, append(l.unused, i)
		}
	}
}
