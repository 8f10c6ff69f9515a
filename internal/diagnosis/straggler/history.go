// Package straggler finds the ranks that hold the others up, from how long each has waited and for whom.
// It needs neither cgo nor MPI.
package straggler

import "time"

// Window is a stretch of a rank's time.
type Window struct {
	// Waited is its nanoseconds in MPI. If the rank has spent most of them waiting for one party, that is Whom. Lead is vote's count for it.
	Waited, Lead int64
	Whom         Whom
	// Calls counts the calls that have ended in it.
	Calls uint32
}

// vote is Boyer and Moore's search for a majority, with weights.
func (w *Window) vote(whom Whom, weight int64) {
	switch {
	case whom == w.Whom:
		w.Lead += weight
	case weight > w.Lead:
		w.Whom, w.Lead = whom, weight-w.Lead
	default:
		w.Lead -= weight
	}
}

const (
	windows = 256
	// The first windows are 2^24 ns wide, which is 17 ms.
	narrowest = 24
	// mostDoublings covers every time that an int64 holds.
	mostDoublings = 31
)

// History is a rank's whole run in bounded room: when the windows are used up, they become twice as wide.
// It is a part of the flight record, and its times are nanoseconds since the rank's start.
type History struct {
	Doublings uint64
	// Squares is the sum of the squares of the stretches between calls. It tells how long a step is.
	Squares float64
	// Groups has the groups in whose collectives the rank has taken part. It is a hash table, in which a later one may replace an earlier one.
	Groups  [256]Whom
	Windows [windows]Window
}

func (h *History) shift() uint64 { return narrowest + min(h.Doublings, mostDoublings) }

// Join notes that the rank is a member of the group.
func (h *History) Join(group Whom) { h.Groups[uint8(group)] = group }

// Add records so many calls between start and end, of which time waited was spent in MPI. No time may be negative.
func (h *History) Add(start, end, waited int64, whom Whom, calls uint32) {
	h.cover(end)
	shift := h.shift()
	first, last := start>>shift, end>>shift
	left := waited
	for i := first; i < last; i++ {
		part := int64(float64(waited) * float64((i+1)<<shift-max(start, i<<shift)) / float64(end-start))
		left -= part
		h.Windows[i].Waited += part
		h.Windows[i].vote(whom, part)
	}
	w := &h.Windows[last]
	w.Waited += left
	w.Calls = max(w.Calls, w.Calls+calls)
	w.vote(whom, left)
}

// Cut drops what comes after end from the history of a run of that length. No time may be negative.
func (h *History) Cut(length, end int64) {
	if end >= length {
		return
	}
	h.cover(length)
	shift := h.shift()
	last := end >> shift
	start, w := last<<shift, &h.Windows[last]
	part := float64(end-start) / float64(min(length-start, 1<<shift))
	w.Waited, w.Lead = int64(part*float64(w.Waited)), int64(part*float64(w.Lead))
	clear(h.Windows[last+1:])
}

// cover widens the windows until they cover the time up to end.
func (h *History) cover(end int64) {
	for end>>h.shift() >= windows {
		h.widen()
	}
}

func (h *History) widen() {
	for i := range windows / 2 {
		w, next := h.Windows[2*i], h.Windows[2*i+1]
		w.Waited, w.Calls = w.Waited+next.Waited, max(w.Calls, next.Calls, w.Calls+next.Calls)
		w.vote(next.Whom, next.Lead)
		h.Windows[i] = w
	}
	clear(h.Windows[windows/2:])
	h.Doublings++
}

// Rank is what [Find] needs to know of one rank.
type Rank struct {
	Number int
	Host   string
	// Start is counted from the job's, by one clock for all ranks. Length ends at the rank's last sign of life.
	Start, Length time.Duration
	History       *History
}
