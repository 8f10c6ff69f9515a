package checkpoint

import (
	"cmp"
	"encoding/binary"
	"os"

	"github.com/mpiguard/mpiguard/internal/codec"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// A PerRank item is stored as the length of each rank's encoded value, and then those values.
const lengthBytes = 8

func (s *session) runsOfOwnValue(p *part) []run {
	length := binary.LittleEndian.AppendUint64(nil, uint64(p.length))
	return []run{{int64(s.Rank) * lengthBytes, codec.Parts{length}}, {int64(s.Size)*lengthBytes + p.start, p.data}}
}

// readOwnValue reads this rank's value into the part's memory, and verifies it again, in case the file has changed.
func (s *session) readOwnValue(file *os.File, entry stored, p *part) error {
	place, table := int64(s.Rank)*lengthBytes, int64(s.Size)*lengthBytes
	var word [lengthBytes]byte
	r := reader{file: file, at: entry.offset + place}
	r.read(word[:])
	checksum := []uint32{contribution(r.sum, entry.bytes()-place-lengthBytes)}
	length := int64(min(binary.LittleEndian.Uint64(word[:]), uint64(entry.bytes())))
	end := []int64{length}
	if err := native.CombineSoFar(s.Handle, end, native.Sum); err != nil {
		return err
	}
	if table+end[0] > entry.bytes() {
		r.err = cmp.Or(r.err, errWrongChecksum(entry))
	}
	r.err = cmp.Or(r.err, about(p.Name, core.CheckValueLimit(int(length))))
	if r.err == nil {
		p.memory, r.at, r.sum = make([]byte, length), entry.offset+table+end[0]-length, 0
		r.read(p.memory)
		checksum[0] ^= contribution(r.sum, entry.bytes()-table-end[0])
	}
	return s.compareChecksums([]stored{entry}, checksum, r.err)
}
