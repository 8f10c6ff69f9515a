package call

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/release"
)

const ringSize = 8

// Slot holds one call.
type Slot struct {
	atomic.Uint64
	// Ticket is the observer's number for the call. It belongs to the call's goroutine.
	Ticket uint64
	// seen is when Ages first found the call, which it then marked.
	seen atomic.Int64
}

// Record holds an object's calls in progress. A call that has ended stays in
// its slot until the ring comes round, so the history costs nothing more.
type Record struct {
	last  atomic.Uint32
	slots [ringSize]Slot
	more  atomic.Pointer[Record] // for more goroutines than slots
}

// TryBegin records c, and returns the slot to pass to End. If it fails, BeginSlowly must follow.
func (r *Record) TryBegin(c Call) (slot *Slot, begun bool) {
	next := r.last.Load() + 1
	release.Store32(&r.last, next) // Of two goroutines that pick one slot, the swap below lets only one have it.
	slot = &r.slots[next%ringSize]
	return slot, next%PaceEvery != 0 && moved.Load() && slot.CompareAndSwap(slot.Load()&^uint64(activeBit), uint64(c|activeBit))
}

// BeginSlowly is TryBegin that does not fail.
func (r *Record) BeginSlowly(c Call) *Slot {
	c.noteProgress()
	first := r.last.Load()
	if first%PaceEvery == 0 {
		Pace()
	}
	for ; ; r = r.more.Load() {
		for i := range uint32(ringSize) {
			slot := &r.slots[(first+i)%ringSize]
			if slot.CompareAndSwap(slot.Load()&^uint64(activeBit), c.Active()) {
				return slot
			}
		}
		if r.more.Load() == nil {
			r.more.CompareAndSwap(nil, new(Record))
		}
	}
}

// End records that c has returned.
func (c Call) End(slot *Slot) {
	release.Store64(&slot.Uint64, uint64(c))
	c.noteProgress()
}

// InProgress returns the calls that have begun and not ended.
func (r *Record) InProgress() (calls []Call) {
	for c := range r.Ages() {
		calls = append(calls, c)
	}
	return calls
}

// Ages gives each call in progress, and the time since Ages first found it. So a call itself reads no clock.
func (r *Record) Ages() iter.Seq2[Call, time.Duration] {
	return func(yield func(Call, time.Duration) bool) {
		for ; r != nil; r = r.more.Load() {
			for i := range r.slots {
				slot := &r.slots[i]
				c := Call(slot.Load())
				if c&activeBit == 0 {
					continue
				}
				now := time.Since(pacing.started)
				if c&seenBit == 0 {
					slot.seen.Store(int64(now))
					slot.CompareAndSwap(uint64(c), uint64(c|seenBit))
				}
				if !yield(c&^(activeBit|seenBit), now-time.Duration(slot.seen.Load())) {
					return
				}
			}
		}
	}
}

// Recent returns the last few calls that communicated, oldest first.
func (r *Record) Recent() []string {
	var calls []string
	last := r.last.Load()
	for i := range uint32(ringSize) {
		c := Call(r.slots[(last+1+i)%ringSize].Load())
		if c&activeBit == 0 && c.Op().Role != Local {
			calls = append(calls, c.String())
		}
	}
	return calls
}
