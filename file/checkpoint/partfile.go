package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"slices"

	"github.com/mpiguard/mpiguard/internal/storage/item"
)

// A part file is one rank's snapshot: partMagic, the length and the checksum of a partHeader in JSON, that, and then
// the snapshot's memory from the next page on. The magic ends in the format's version. docs/formats.md has more.
const (
	partMagic    = "MPIGPRT1"
	partPreamble = len(partMagic) + 4 + 4
	pageBytes    = 4 << 10
)

// sumOfPart continues a checksum. It is CRC-32, which Go computes faster than a checkpoint's CRC-32C.
func sumOfPart(checksum uint32, data []byte) uint32 {
	return crc32.Update(checksum, crc32.IEEETable, data)
}

// padded rounds the bytes of a piece up, so that each piece starts at a cache line, where a copy is fastest.
func padded(bytes int) int { return bytes + -bytes&63 }

type partHeader struct {
	Generation generationHeader
	Rank       int
	// Bytes and Checksum are of all the data.
	Bytes    int64
	Checksum uint32
	// Pieces has one for each item. Their data follow each other, each padded.
	Pieces []piece
}

// generationHeader is equal in all parts of one generation.
type generationHeader struct {
	// Opening keeps the parts of two jobs apart, should they ever have one number.
	Opening string
	Number  int64
	Ranks   int
	// Header is that of a checkpoint of so many FileBytes, but without the items' checksums.
	Header    []byte
	FileBytes int64
}

// piece is what one rank has of an item: a Block's box, or else Length elements from First on.
type piece struct {
	First, Length int64
	Start         []int `json:",omitempty"`
	Count         []int `json:",omitempty"`
}

func (s *session) pieces() (pieces []piece) {
	for _, p := range s.parts {
		own := piece{First: p.start, Length: int64(len(p.memory)) / p.element.Bytes}
		if p.Form == item.Block {
			own.First, own.Start, own.Count = 0, p.Block.Start, p.Block.Count
		}
		pieces = append(pieces, own)
	}
	return pieces
}

// encode returns all that stands before the data.
func (h partHeader) encode() []byte {
	text, _ := json.Marshal(h) // It has nothing that could fail.
	head := binary.LittleEndian.AppendUint32([]byte(partMagic), uint32(len(text)))
	head = append(binary.LittleEndian.AppendUint32(head, sumOfPart(0, text)), text...)
	return append(head, make([]byte, -len(head)&(pageBytes-1))...)
}

// parsePart returns the data too, which it has not verified.
func parsePart(file []byte) (h partHeader, data []byte, valid bool) {
	if len(file) < partPreamble || string(file[:len(partMagic)]) != partMagic {
		return h, nil, false
	}
	end := partPreamble + int(binary.LittleEndian.Uint32(file[len(partMagic):]))
	start := end + -end&(pageBytes-1)
	if start > len(file) {
		return h, nil, false
	}
	text := file[partPreamble:end]
	valid = sumOfPart(0, text) == binary.LittleEndian.Uint32(file[partPreamble-4:]) && json.Unmarshal(text, &h) == nil &&
		h.Bytes == int64(len(file)-start) && h.Rank >= 0 && h.Rank < h.Generation.Ranks &&
		!slices.ContainsFunc(file[end:start], func(b byte) bool { return b != 0 })
	return h, file[start:], valid
}
