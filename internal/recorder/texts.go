package recorder

import (
	"encoding/binary"
	"strings"

	"github.com/mpiguard/mpiguard/internal/flight"
)

// texts gives each string one place in the region.
type texts struct {
	room    []byte
	used    int
	offsets map[string]uint16
	// forNames is what is left for the names of objects. A program can make up any number, and they must not crowd out the lines.
	forNames int
}

const (
	longestName  = 200
	roomForNames = 12 << 10
)

func (t *texts) init(r *flight.Region) {
	t.room, t.used, t.offsets, t.forNames = r.Texts[:], 2, map[string]uint16{"": 0}, roomForNames
}

// add tells whether there was room.
func (t *texts) add(text string) (offset uint16, added bool) {
	text = text[:min(len(text), flight.LongestText)]
	if offset, known := t.offsets[text]; known {
		return offset, true
	}
	if t.used+2+len(text) > len(t.room) {
		return 0, false
	}
	offset = uint16(t.used)
	binary.LittleEndian.PutUint16(t.room[t.used:], uint16(len(text)))
	t.used += 2 + copy(t.room[t.used+2:], text)
	t.offsets[text] = offset
	return offset, true
}

// addName gives 0, the empty string, once the room is used up.
func (t *texts) addName(name string) uint16 {
	name = strings.ToValidUTF8(name[:min(len(name), longestName)], "")
	if t.forNames < 2+len(name) {
		return t.offsets[name]
	}
	before := t.used
	offset, _ := t.add(name)
	t.forNames -= t.used - before
	return offset
}
