package recorder

import (
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
)

// timeAccount divides a rank's time among its calls, so that each moment counts once. A rank is in MPI while any call is in
// progress, apart from a listener's, and calls that overlap get equal parts. Its times are nanoseconds since the start.
type timeAccount struct {
	*flight.Totals
	// callers grows to the most goroutines that have made calls lately. A ticket is one more than an index.
	callers []callerState
	index   map[uintptr]int
	unused  []int
	// recent is the index of the caller that was last looked for.
	recent int

	// waiting counts the calls that get a part. Each of them that has been there all along would have got share by now.
	waiting int
	share   int64
	// outside is the time outside MPI that no call has followed yet, and inMPI all the time that is accounted for.
	outside, inMPI int64
	// sorted is when the listeners were last looked for.
	sorted int64
}

// callerState is a goroutine, or a thread of foreign code.
type callerState struct {
	id uintptr
	// inside and outside are its recent time in calls and between them, and ended is when it left the last.
	inside, outside, ended int64
	// listens says that it only waits for messages, beside another caller that works.
	listens bool

	// The rest describes its call, while open is set.
	open bool
	entry
	start, share int64
	// shown is one more than the call's index in Totals.Open, or 0.
	shown int
}

// entry is what the time account needs to know of a call.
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
	callersKept = 32
	// A caller works if it spends more than that part of its time between calls.
	leastWork = 10
	// A caller is classified once it has had these times in calls, or between them.
	leastListening, leastWorking = int64(10 * time.Millisecond), int64(time.Millisecond)
	// halfLife is the time after which a caller's past counts half.
	halfLife = int64(10 * time.Second)
)

// init takes the goroutine that has started MPI, whose time before its first call is work.
func (l *timeAccount) init(totals *flight.Totals, starter uintptr) {
	l.Totals, l.index = totals, make(map[uintptr]int, callersKept)
	l.callers, l.unused = make([]callerState, 0, callersKept), make([]int, 0, callersKept)
	l.addCaller(starter)
}

// find gives nil for a caller that has made no call lately.
func (l *timeAccount) find(id uintptr) *callerState {
	if l.callers[l.recent].id != id {
		i, known := l.index[id]
		if !known {
			return nil
		}
		l.recent = i
	}
	return &l.callers[l.recent]
}

func (l *timeAccount) addCaller(id uintptr) *callerState {
	if last := len(l.unused) - 1; last >= 0 {
		l.recent, l.unused = l.unused[last], l.unused[:last]
	} else {
		l.recent, l.callers = len(l.callers), append(l.callers, callerState{})
	}
	l.index[id], l.callers[l.recent] = l.recent, callerState{id: id, ended: l.Latest}
	return &l.callers[l.recent]
}

// advance ignores a time that is past, since foreign calls come in late, and the clock may be set back a little.
func (l *timeAccount) advance(now int64) {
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

func (k *callerState) works(inside int64) bool { return k.outside*leastWork > inside }

// begin takes what find has given for a caller with no open call, and returns its ticket. The caller then has the entry as it is in force.
func (l *timeAccount) begin(k *callerState, id uintptr, e *entry, now int64) (*callerState, uint64) {
	l.advance(max(now, 1))
	if k == nil {
		k = l.addCaller(id)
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
func (l *timeAccount) followWork(row *flight.Row) {
	if l.outside > 0 {
		row.Before += l.outside
		l.History.Squares += float64(l.outside) * float64(l.outside)
		l.outside = 0
	}
}

// findListeners runs when a caller that works begins a call. So the rank was working while the listeners seemed to make it wait.
func (l *timeAccount) findListeners() {
	l.sorted = l.Latest
	for i := range l.callers {
		k := &l.callers[i]
		inside := k.inside + l.Latest - k.start
		if k.open && k.receives && !k.background && inside >= leastListening && !k.works(inside) {
			k.listens, k.background = true, true
			l.waiting--
			l.outside += l.share - k.share
			l.hide(k)
		}
	}
}

// soFar returns what the caller's call has come to.
func (l *timeAccount) soFar(k *callerState) flight.OpenCall {
	if k.background {
		return flight.OpenCall{Start: k.start, Time: l.Latest - k.start, Whom: k.whom, Row: k.row, Listens: 1}
	}
	return flight.OpenCall{Start: k.start, Time: l.share - k.share, Whom: k.whom, Row: k.row}
}

func (l *timeAccount) end(k *callerState, now int64) {
	l.advance(now)
	l.hide(k)
	c := l.soFar(k)
	l.AddCalls(c, l.Latest, 1)
	if !k.background {
		l.waiting--
		l.inMPI += c.Time
	}
	k.open, k.ended, k.inside = false, l.Latest, k.inside+l.Latest-k.start
	if k.inside+k.outside > 2*halfLife {
		k.inside, k.outside = k.inside/2, k.outside/2
	}
}

func (l *timeAccount) hide(k *callerState) {
	if k.shown != 0 {
		l.Open[k.shown-1].Start, k.shown = 0, 0
	}
}

// amend replaces the bytes of the caller's call.
func (l *timeAccount) amend(k *callerState, bytes int64) {
	l.Rows[k.row].Bytes += bytes - k.bytes
	k.bytes = bytes
}

// addBulk records foreign calls that lie between start and end, and of which only the sums are left.
func (l *timeAccount) addBulk(e *entry, count, waited, start, end int64) {
	l.advance(end)
	row := &l.Rows[e.row]
	row.Count += count
	row.Bytes += e.bytes
	// Threads of foreign code may have overlapped, and other calls may have had their parts of that time.
	waited = max(min(waited, end-start, l.Latest-l.inMPI), 0)
	l.AddCalls(flight.OpenCall{Start: max(start, 0), Time: waited, Whom: e.whom, Row: e.row}, max(end, start, 0), uint32(count))
	l.inMPI += waited
	l.outside -= waited
}

// showOpenCalls lets a reader see the calls in progress, and forgets callers if there are many. Listeners get the places that are left.
func (l *timeAccount) showOpenCalls(now int64) {
	l.advance(now)
	shown := 0
	for _, background := range []bool{false, true} {
		for i := range l.callers {
			k := &l.callers[i]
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
	for i := 1; i < len(l.callers) && len(l.index) > callersKept; i++ {
		if k := &l.callers[i]; k.id != 0 && !k.open && l.Latest-k.ended > halfLife {
			delete(l.index, k.id)
			*k, l.unused = callerState{}, append(l.unused, i)
		}
	}
}
