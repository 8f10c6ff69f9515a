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
	// lastSearch is when the listeners were last looked for.
	lastSearch int64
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
func (a *timeAccount) init(totals *flight.Totals, starter uintptr) {
	a.Totals, a.index = totals, make(map[uintptr]int, callersKept)
	a.callers, a.unused = make([]callerState, 0, callersKept), make([]int, 0, callersKept)
	a.addCaller(starter)
}

// find returns the state of a goroutine or thread, or nil if that has made no call lately.
func (a *timeAccount) find(id uintptr) *callerState {
	if a.callers[a.recent].id != id {
		i, known := a.index[id]
		if !known {
			return nil
		}
		a.recent = i
	}
	return &a.callers[a.recent]
}

func (a *timeAccount) addCaller(id uintptr) *callerState {
	last := len(a.unused) - 1
	if last >= 0 {
		a.recent, a.unused = a.unused[last], a.unused[:last]
	} else {
		a.recent, a.callers = len(a.callers), append(a.callers, callerState{})
	}
	a.index[id], a.callers[a.recent] = a.recent, callerState{id: id, ended: a.Latest}
	return &a.callers[a.recent]
}

// advance divides the time up to now among the calls in progress, or counts it as outside MPI.
// It ignores a time that is past, since foreign calls come in late, and the clock may be set back a little.
func (a *timeAccount) advance(now int64) {
	passed := max(now-a.Latest, 0)
	a.Latest += passed
	switch a.waiting {
	case 0:
		a.outside += passed
	case 1:
		a.share += passed
	default:
		a.share += passed / int64(a.waiting)
	}
}

func (k *callerState) works(inside int64) bool { return k.outside*leastWork > inside }

// begin opens a call for the caller id, whose state k is what find has given, and who has no open call.
// It returns that state, which is new if k was nil, and the call's ticket.
func (a *timeAccount) begin(k *callerState, id uintptr, e *entry, now int64) (*callerState, uint64) {
	a.advance(max(now, 1))
	if k == nil {
		k = a.addCaller(id)
	}
	k.outside += a.Latest - k.ended
	if a.waiting > 0 && a.Latest-a.lastSearch >= leastWorking && k.outside >= leastWorking && k.works(k.inside) {
		a.findListeners()
	}
	k.listens = k.listens && !e.collective && !k.works(k.inside)
	k.open, k.entry, k.start, k.share = true, *e, a.Latest, a.share
	k.background = k.background || k.listens && k.receives
	row := &a.Rows[e.row]
	row.Count++
	row.Bytes += e.bytes
	if !k.background {
		a.waiting++
		a.chargeWorkBefore(row)
	}
	return k, uint64(a.recent + 1)
}

// chargeWorkBefore gives the row the time outside MPI that has led up to its call.
func (a *timeAccount) chargeWorkBefore(row *flight.Row) {
	if a.outside > 0 {
		row.Before += a.outside
		a.History.Squares += float64(a.outside) * float64(a.outside)
		a.outside = 0
	}
}

// findListeners marks the callers that have done little but wait for messages. It runs when a caller that works begins a call,
// which shows that the rank was working meanwhile. So the time that their open calls have got counts as outside MPI instead.
func (a *timeAccount) findListeners() {
	a.lastSearch = a.Latest
	for i := range a.callers {
		k := &a.callers[i]
		inside := k.inside + a.Latest - k.start
		if k.open && k.receives && !k.background && inside >= leastListening && !k.works(inside) {
			k.listens, k.background = true, true
			a.waiting--
			a.outside += a.share - k.share
			a.hide(k)
		}
	}
}

// soFar returns what the caller's call has come to.
func (a *timeAccount) soFar(k *callerState) flight.OpenCall {
	if k.background {
		return flight.OpenCall{Start: k.start, Time: a.Latest - k.start, Whom: k.whom, Row: k.row, Listens: 1}
	}
	return flight.OpenCall{Start: k.start, Time: a.share - k.share, Whom: k.whom, Row: k.row}
}

func (a *timeAccount) end(k *callerState, now int64) {
	a.advance(now)
	a.hide(k)
	c := a.soFar(k)
	a.AddCalls(c, a.Latest, 1)
	if !k.background {
		a.waiting--
		a.inMPI += c.Time
	}
	k.open, k.ended, k.inside = false, a.Latest, k.inside+a.Latest-k.start
	if k.inside+k.outside > 2*halfLife {
		k.inside, k.outside = k.inside/2, k.outside/2
	}
}

// hide takes the caller's call out of the table of those in progress.
func (a *timeAccount) hide(k *callerState) {
	if k.shown != 0 {
		a.Open[k.shown-1].Start, k.shown = 0, 0
	}
}

// addSummedCalls records foreign calls that lie between start and end, and of which only the sums are left.
func (a *timeAccount) addSummedCalls(e *entry, count, waited, start, end int64) {
	a.advance(end)
	row := &a.Rows[e.row]
	row.Count += count
	row.Bytes += e.bytes
	// Threads of foreign code may have overlapped, and other calls may have had their parts of that time.
	waited = max(min(waited, end-start, a.Latest-a.inMPI), 0)
	a.AddCalls(flight.OpenCall{Start: max(start, 0), Time: waited, Whom: e.whom, Row: e.row}, max(end, start, 0), uint32(count))
	a.inMPI += waited
	a.outside -= waited
}

// showOpenCalls lets a reader see the calls in progress, and forgets callers if there are many. Listeners get the places that are left.
func (a *timeAccount) showOpenCalls(now int64) {
	a.advance(now)
	shown := 0
	for _, background := range []bool{false, true} {
		for i := range a.callers {
			k := &a.callers[i]
			if !k.open || k.background != background {
				continue
			}
			k.shown = 0
			if shown < len(a.Open) {
				a.Open[shown], k.shown = a.soFar(k), shown+1
				shown++
			}
		}
	}
	clear(a.Open[shown:])
	for i := 1; i < len(a.callers) && len(a.index) > callersKept; i++ {
		k := &a.callers[i]
		if k.id != 0 && !k.open && a.Latest-k.ended > halfLife {
			delete(a.index, k.id)
			*k, a.unused = callerState{}, append(a.unused, i)
		}
	}
}
