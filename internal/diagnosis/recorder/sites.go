package recorder

import (
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/diagnosis/caller"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// sites finds the row of a call from its return addresses. Only the first call from a place resolves them, and allocates.
type sites struct {
	texts *texts
	rows  []flight.Row
	// known maps hashes by open addressing: an entry has the upper bits of one, and below them an answer.
	known         [slots]uint64
	entries, used int
}

const (
	slots = 1 << 11
	// The table takes whole stacks up to the first number of entries, and then single addresses. Some stay free, so that a search ends.
	mostStacks, mostEntries = slots / 4, slots * 7 / 8

	// An answer is a row, with one of these flags or none.
	answerMask = 1<<16 - 1
	// notUserCode stands for an address that is not in the user's code, and ownGoroutine marks a call whose stack has no frame of the user's.
	notUserCode, ownGoroutine = 1 << 15, 1 << 14
)

// place is what tells calls apart, beside their stacks.
type place struct {
	name string
	// code is different for each name.
	code uint32
	// caller is the return address of a foreign call, or 0.
	caller uintptr
}

func (p place) seed() uint64 { return uint64(p.code)<<32 + uint64(p.caller) }

// slotOf returns the hash's entry, or the free one where it belongs.
func (s *sites) slotOf(hash uint64) *uint64 {
	for i := hash >> 48; ; i++ {
		slot := &s.known[i%slots]
		if *slot == 0 || (*slot^hash)&^answerMask == 0 {
			return slot
		}
	}
}

func (s *sites) remember(slot *uint64, hash uint64, answer uint16) uint16 {
	*slot = hash&^answerMask | uint64(answer)
	s.entries++
	return answer
}

// recall gives the answer for a whole stack, if its hash is known.
func (s *sites) recall(hash uint64) (answer uint16, known bool) {
	entry := *s.slotOf(hash)
	return uint16(entry), entry != 0
}

// find returns the answer for a stack of Go's frames, of which zeros follow the last. From then on, recall knows the stack by the hash.
// Once the table holds many stacks, it tells new ones apart by their innermost line only.
func (s *sites) find(p place, stack []uintptr, hash uint64) (answer uint16) {
	slot := s.slotOf(hash)
	switch {
	case *slot != 0:
		return uint16(*slot)
	case s.entries < mostStacks && s.used <= flight.RowsWithCallers:
		return s.remember(slot, hash, s.learn(p, stack, flight.DeepestStack))
	}
	return s.findLine(p, stack)
}

// rowOf is find for a stack that is at hand.
func (s *sites) rowOf(p place, stack []uintptr) uint16 {
	return s.find(p, stack, caller.Hash(p.seed(), stack)) &^ ownGoroutine
}

// findLine goes by the innermost address in the user's code alone.
func (s *sites) findLine(p place, stack []uintptr) uint16 {
	for i := range len(stack) + 1 {
		address := stack[i:min(i+1, len(stack))]
		isLast := len(address) == 0 || address[0] == 0
		hash := caller.Hash(^p.seed(), address)
		slot := s.slotOf(hash)
		answer := uint16(*slot)
		switch {
		case *slot != 0:
		case s.entries >= mostEntries:
			return flight.OverflowRow
		case isLast || traceback.UserFrames([]uintptr{address[0], 0}) != nil:
			answer = s.remember(slot, hash, s.learn(p, address, 1))
		default:
			answer = s.remember(slot, hash, notUserCode)
		}
		if answer != notUserCode {
			return answer
		}
	}
	return flight.OverflowRow
}

// learn gives a row to the call from at most so many of the user's frames among the addresses.
func (s *sites) learn(p place, addresses []uintptr, depth int) (answer uint16) {
	var frames []flight.Frame
	var words []string
	shown := 1
	if p.caller != 0 { // The ring has the library's name, the Go line that has called it, and that line's callers.
		library := interpose.SiteOf(p.caller).Library
		frames, words, depth, shown = []flight.Frame{{Function: library}}, []string{library}, min(depth+1, flight.DeepestStack), 4
	}
	traceback.EachUserFrame(slices.Concat(addresses, []uintptr{0}), func(function, file string, line int) {
		short := traceback.NewFrame(function, file, line)
		frames, words = append(frames, flight.Frame{Function: function, File: file, Line: line}), append(words, short.Function+" "+short.Place)
	})
	if frames == nil && slices.Contains(addresses, 0) {
		answer = ownGoroutine
	}
	return answer | s.addRow(p.name, strings.Join(words[:min(len(words), shown)], " from "), frames[:min(len(frames), depth)])
}

func (s *sites) addRow(name, line string, frames []flight.Frame) uint16 {
	fits := true
	add := func(text string) uint16 {
		offset, added := s.texts.add(text)
		fits = fits && added
		return offset
	}
	var stack []byte
	for _, f := range frames {
		stack = flight.AppendFrame(stack, add(f.Function), add(f.File), f.Line)
	}
	row := flight.Row{Name: add(name), Line: add(line), Stack: add(string(stack))}
	// Other addresses may have led to the same frames.
	same := slices.IndexFunc(s.rows[:s.used], func(r flight.Row) bool { return r.Name == row.Name && r.Stack == row.Stack })
	switch {
	case fits && same >= 0:
		return uint16(same)
	case !fits || s.used == len(s.rows):
		return flight.OverflowRow
	}
	s.rows[s.used] = row
	s.used++
	return uint16(s.used - 1)
}
