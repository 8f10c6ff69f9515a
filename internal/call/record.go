package call

import "sync/atomic"

const ringSize = 8

// Record holds an object's calls in progress. A call that has ended stays in
// its slot until the ring comes round, so the history costs nothing more.
type Record struct {
	last  atomic.Uint32
	slots [ringSize]atomic.Uint64
	more  atomic.Pointer[Record] // for more goroutines than slots
}

// Begin records c, and returns the slot to pass to End.
func (r *Record) Begin(c Call) *atomic.Uint64 {
	if slot, begun := r.TryBegin(c); begun {
		return slot
	}
	return r.Insist(c)
}

// TryBegin is the part of Begin that is short enough to inline. If it fails, Insist must follow.
func (r *Record) TryBegin(c Call) (slot *atomic.Uint64, begun bool) {
	next := r.last.Add(1)
	slot = &r.slots[next%ringSize]
	return slot, next%PaceEvery != 0 && moved.Load() && slot.CompareAndSwap(slot.Load()&^uint64(activeBit), uint64(c|activeBit))
}

// Insist is the rest of Begin.
func (r *Record) Insist(c Call) *atomic.Uint64 {
	c.noteProgress()
	first := r.last.Load()
	if first%PaceEvery == 0 {
		Pace()
	}
	for ; ; r = r.more.Load() {
		for i := range uint32(ringSize) {
			if slot := &r.slots[(first+i)%ringSize]; slot.CompareAndSwap(slot.Load()&^uint64(activeBit), c.Active()) {
				return slot
			}
		}
		if r.more.Load() == nil {
			r.more.CompareAndSwap(nil, new(Record))
		}
	}
}

// End records that c has returned.
func (c Call) End(slot *atomic.Uint64) {
	slot.Store(uint64(c))
	c.noteProgress()
}

// InProgress returns the calls that have begun and not ended.
func (r *Record) InProgress() []Call {
	var calls []Call
	for ; r != nil; r = r.more.Load() {
		for i := range r.slots {
			if c := Call(r.slots[i].Load()); c&activeBit != 0 {
				calls = append(calls, c&^activeBit)
			}
		}
	}
	return calls
}

// Recent returns the last few calls that communicated, oldest first.
func (r *Record) Recent() []string {
	var calls []string
	last := r.last.Load()
	for i := range uint32(ringSize) {
		if c := Call(r.slots[(last+1+i)%ringSize].Load()); c&activeBit == 0 && c.Op().Role != Local {
			calls = append(calls, c.String())
		}
	}
	return calls
}

// moved is written only when it is false, so busy goroutines do not fight over it.
var moved atomic.Bool

func (c Call) noteProgress() {
	if !moved.Load() && c.Op().Role != Local {
		moved.Store(true)
	}
}

// NoteProgress records progress that is no call, such as a request completing.
func NoteProgress() {
	if !moved.Load() {
		moved.Store(true)
	}
}

// Progressed tells whether this rank has made progress since the last time it was asked.
func Progressed() bool { return moved.Swap(false) }
