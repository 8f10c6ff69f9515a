// Package straggler finds the ranks that hold the others up, from how long each has waited and for whom.
// It needs neither cgo nor MPI.
package straggler

import "time"

// Whom is what a call waits for: a kind in the top bits, and below it a rank or a group.
type Whom uint32

// The kinds.
const (
	Nobody Whom = iota << kindShift
	named       // a rank that the call has named
	first       // the rank that has answered a receive from any
	group       // the members of a collective
	// AnyRank is a receive from any rank that has not been answered, and Unknown a wait for requests of which we do not know the last.
	AnyRank
	Unknown

	kindShift = 29
	idMask    = 1<<kindShift - 1
)

// Named stands for a world rank.
func Named(rank int) Whom { return named | Whom(rank)&idMask }

// First stands for the world rank that has answered a receive from any.
func First(rank int) Whom { return first | Whom(rank)&idMask }

// Group stands for the members of the object with that ID.
func Group(id uint64) Whom { return group | Whom(id*0x9e3779b97f4a7c15>>(64-kindShift)) }

func (w Whom) kind() Whom { return w &^ idMask }
func (w Whom) rank() int  { return int(w & idMask) }

// Peer returns the world rank, if w stands for one.
func (w Whom) Peer() (rank int, isRank bool) { return w.rank(), w.kind() == named || w.kind() == first }

// IsGroup tells whether w stands for the members of a collective.
func (w Whom) IsGroup() bool { return w.kind() == group }

func (w Whom) takesAny() bool { return w.kind() == first || w.kind() == AnyRank }

// Window is a stretch of a rank's time.
type Window struct {
	// Waited is its nanoseconds in MPI. Whom has most of them if anybody has, and is ahead by Lead.
	Waited, Lead int64
	Whom         Whom
	// Calls counts those that have ended in it.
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
	// Groups has those in whose collectives the rank has taken part. A later one may take an earlier one's place.
	Groups  [256]Whom
	Windows [windows]Window
}

func (h *History) shift() uint64 { return narrowest + min(h.Doublings, mostDoublings) }

// Join notes that the rank is a member of the group.
func (h *History) Join(group Whom) { h.Groups[uint8(group)] = group }

// Add books so many calls, of which waited counts as time in MPI. No time may be negative.
func (h *History) Add(start, end, waited int64, whom Whom, calls uint32) {
	h.reach(end)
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
	h.reach(length)
	shift := h.shift()
	last := end >> shift
	start, w := last<<shift, &h.Windows[last]
	part := float64(end-start) / float64(min(length-start, 1<<shift))
	w.Waited, w.Lead = int64(part*float64(w.Waited)), int64(part*float64(w.Lead))
	clear(h.Windows[last+1:])
}

func (h *History) reach(end int64) {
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

// Rank is what [Find] needs of one.
type Rank struct {
	Number int
	Host   string
	// Start is counted from the job's, by one clock for all ranks. Length ends at the rank's last sign of life.
	Start, Length time.Duration
	History       *History
}
