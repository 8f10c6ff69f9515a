package checkpoint

import (
	"cmp"
	"encoding/binary"
	"os"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// A PerRank item is stored as the length of each rank's encoded value, and then those values.
const lengthBytes = checkpointfile.LengthBytes

// readOwnValue reads this rank's value into the part's memory, and verifies it again, in case the file has changed.
func (s *session) readOwnValue(file *os.File, e extent) error {
	entry := e.entry
	place, table := int64(s.Rank)*lengthBytes, int64(s.Size)*lengthBytes
	var word [lengthBytes]byte
	r := reader{file: file, at: entry.Offset + place}
	r.read(word[:])
	checksum := []uint32{checkpointfile.Contribution(r.sum, entry.Bytes()-place-lengthBytes)}
	length := int64(min(binary.LittleEndian.Uint64(word[:]), uint64(entry.Bytes())))
	end := []int64{length}
	if err := s.sumSoFar(end); err != nil {
		return err
	}
	if table+end[0] > entry.Bytes() {
		r.err = cmp.Or(r.err, entry.WrongChecksum())
	}
	r.err = cmp.Or(r.err, aboutItem(e.Name, core.CheckValueLimit(int(length))))
	if r.err == nil {
		e.memory, r.at, r.sum = make([]byte, length), entry.Offset+table+end[0]-length, 0
		r.read(e.memory)
		checksum[0] ^= checkpointfile.Contribution(r.sum, entry.Bytes()-table-end[0])
	}
	return s.compareChecksums([]extent{e}, checksum, r.err)
}
