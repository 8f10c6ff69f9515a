package recorder

import (
	"encoding/binary"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/caller"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/flight"
	"github.com/mpiguard/mpiguard/internal/report"
)

// texts gives each string one place in the region. Finding a known one takes no lock.
type texts struct {
	names [256]atomic.Uint32
	// lines maps return addresses by open addressing: an entry is an address, and below it an offset.
	lines [linesKept]atomic.Uint64
	known atomic.Int32

	adding  sync.Mutex
	room    []byte
	used    int
	offsets map[string]uint16
}

const (
	linesKept   = 1 << 11
	longestText = 200
	// ours stands for the offset of a frame that is not the user's, and unknown marks a stored 0.
	ours, unknown = 1, 1 << 16
)

func (t *texts) init(r *flight.Region) {
	t.room, t.used, t.offsets = r.Texts[:], 2, map[string]uint16{}
}

// add gives 0, the empty string, once the room is used up.
func (t *texts) add(text string) uint16 {
	text = strings.ToValidUTF8(text[:min(len(text), longestText)], "")
	t.adding.Lock()
	defer t.adding.Unlock()
	offset, known := t.offsets[text]
	if !known && t.used+2+len(text) <= len(t.room) {
		offset = uint16(t.used)
		binary.LittleEndian.PutUint16(t.room[t.used:], uint16(len(text)))
		t.used += 2 + copy(t.room[t.used+2:], text)
		t.offsets[text] = offset
	}
	return offset
}

func (t *texts) ofCall(c call.Call) uint16 {
	name := &t.names[c.Number()]
	if name.Load() == 0 {
		name.Store(unknown | uint32(t.add(c.Op().Name)))
	}
	return uint16(name.Load())
}

func (t *texts) ofObject(b *core.Base) uint16 {
	if b.Recorded.Load() == 0 {
		b.Recorded.Store(unknown | uint32(t.add(b.Name())))
	}
	return uint16(b.Recorded.Load())
}

//go:noinline
func (t *texts) ofLine() uint16 {
	var stack caller.Deep
	caller.ReadDeep(&stack)
	for _, address := range &stack {
		if offset := t.lineAt(address); offset != ours {
			return offset
		}
	}
	return 0
}

func (t *texts) lineAt(address uintptr) uint16 {
	for i := address * 0x9e3779b97f4a7c15 >> 40; ; i++ {
		slot := &t.lines[i%linesKept]
		switch entry := slot.Load(); {
		case entry>>16 == uint64(address):
			return uint16(entry)
		case entry == 0:
			return t.learn(slot, address)
		}
	}
}

// learn leaves some entries free, so that a search ends.
func (t *texts) learn(slot *atomic.Uint64, address uintptr) uint16 {
	if t.known.Load() > linesKept*3/4 {
		return 0
	}
	offset := uint16(ours)
	if frame := report.Caller([]uintptr{address, 0}); frame.Place != "" {
		offset = t.add(frame.Function + " " + frame.Place)
	}
	if slot.CompareAndSwap(0, uint64(address)<<16|uint64(offset)) {
		t.known.Add(1)
	}
	return offset
}
