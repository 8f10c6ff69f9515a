package recorder

import (
	"encoding/binary"
	"hash/maphash"
	"strings"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
)

// texts gives each string one place in the region.
type texts struct {
	room []byte
	// offsets finds them by open addressing. A map would keep a second copy of each.
	offsets     [1 << 12]uint16
	seed        maphash.Seed
	used, count int
	// forNames is what is left for the names of objects. A program can make up any number, and they must not crowd out the lines.
	forNames int
}

const (
	longestName  = 200
	roomForNames = 8 << 10
)

func (t *texts) init(r *flight.Region) {
	t.room, t.used, t.seed, t.forNames = r.Texts[:], 2, maphash.MakeSeed(), roomForNames
}

// slotOf returns the text's entry, or the free one where it belongs.
func (t *texts) slotOf(text string) *uint16 {
	for i := maphash.String(t.seed, text); ; i++ {
		slot := &t.offsets[i%uint64(len(t.offsets))]
		if *slot == 0 || string(t.room[*slot+2:][:binary.LittleEndian.Uint16(t.room[*slot:])]) == text {
			return slot
		}
	}
}

// add stores the text unless it is there, and returns its offset. It fails if there is no room.
func (t *texts) add(text string) (offset uint16, added bool) {
	text = text[:min(len(text), flight.LongestText)]
	slot := t.slotOf(text)
	if *slot != 0 || text == "" {
		return *slot, true
	}
	if t.used+2+len(text) > len(t.room) || t.count >= len(t.offsets)*7/8 {
		return 0, false
	}
	*slot = uint16(t.used)
	binary.LittleEndian.PutUint16(t.room[t.used:], uint16(len(text)))
	t.used += 2 + copy(t.room[t.used+2:], text)
	t.count++
	return *slot, true
}

// addName is add for an object's name. It gives 0, the empty string, once the room for names is used up.
func (t *texts) addName(name string) uint16 {
	name = strings.ToValidUTF8(name[:min(len(name), longestName)], "")
	if t.forNames < 2+len(name) {
		return *t.slotOf(name)
	}
	before := t.used
	offset, _ := t.add(name)
	t.forNames -= t.used - before
	return offset
}
