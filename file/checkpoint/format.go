package checkpoint

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"

	"github.com/mpiguard/mpiguard/internal/block"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// docs/checkpoints.md describes the format.
const (
	magic         = "MPIGCKPT"
	newestVersion = 3
	maxItems      = 4096
	maxName       = 255
	maxDimensions = 32
	maxText       = math.MaxUint16
)

// preamble starts a file of any version.
type preamble struct {
	Magic   [len(magic)]byte
	Version uint32
	// HeaderBytes covers the preamble, the entries and the header's checksum.
	HeaderBytes uint32
}

// entry describes one item.
type entry struct {
	Length    uint64
	Checksum  uint32
	Code      uint8
	Single    uint8
	NameBytes uint16
}

// details follows an entry from version 2 on.
type details struct {
	ElementBytes          uint32
	Dimensions, TextBytes uint16
}

const (
	preambleBytes = 16
	entryBytes    = 16
	detailsBytes  = 8
	checksumBytes = 4
	maxHeader     = preambleBytes + maxItems*(entryBytes+detailsBytes+maxName+8*maxDimensions+maxText) + checksumBytes
)

// stored is an item in a file.
type stored struct {
	name    string
	element element
	length  int64
	single  bool
	// shape is a Block's, or holds the number of ranks of a PerRank.
	shape    []int
	checksum uint32
	offset   int64
}

func (s stored) bytes() int64 { return s.length * s.element.bytes }

// layOut gives the items their offsets.
func layOut(items []stored, headerBytes int) {
	offset := int64(headerBytes)
	for i := range items {
		items[i].offset = offset
		offset += items[i].bytes()
	}
}

func encodeHeader(items []stored) []byte {
	header := make([]byte, preambleBytes)
	for _, item := range items {
		e := entry{Length: uint64(item.length), Checksum: item.checksum, Code: item.element.code, NameBytes: uint16(len(item.name))}
		if item.single {
			e.Single = 1
		}
		header, _ = binary.Append(header, binary.LittleEndian, e)
		header, _ = binary.Append(header, binary.LittleEndian, details{uint32(item.element.bytes), uint16(len(item.shape)), uint16(len(item.element.text))})
		header = append(header, item.name...)
		for _, extent := range item.shape {
			header = binary.LittleEndian.AppendUint64(header, uint64(extent))
		}
		header = append(header, item.element.text...)
	}
	_, _ = binary.Encode(header, binary.LittleEndian, preamble{[len(magic)]byte([]byte(magic)), newestVersion, uint32(len(header) + checksumBytes)})
	return binary.LittleEndian.AppendUint32(header, crc32.Checksum(header, castagnoli()))
}

func versionOf(header []byte) uint32 { return binary.LittleEndian.Uint32(header[len(magic):]) }

// readHeader allocates no more than the file holds.
func readHeader(file io.ReaderAt, size int64) ([]byte, error) {
	start := make([]byte, min(size, preambleBytes))
	if _, err := file.ReadAt(start, 0); err != nil && size > 0 {
		return nil, err
	}
	var p preamble
	_, short := binary.Decode(start, binary.LittleEndian, &p)
	switch {
	case !bytes.HasPrefix([]byte(magic), start[:min(len(start), len(magic))]):
		return nil, core.Refuse(ErrDamaged, "it is another kind of file, which does not start with %q", magic)
	case short == nil && p.Version > newestVersion:
		return nil, core.Refuse(ErrDamaged, "it has format version %d, which is newer than this program's %d", p.Version, newestVersion)
	case short == nil && (p.Version == 0 || p.HeaderBytes < preambleBytes+checksumBytes || p.HeaderBytes > maxHeader):
		return nil, errDamagedHeader()
	case short != nil || int64(p.HeaderBytes) > size:
		return nil, core.Refuse(ErrDamaged, "it is cut short within its header, at %d bytes", size)
	}
	header := make([]byte, p.HeaderBytes)
	_, err := file.ReadAt(header, 0)
	return header, err
}

func errDamagedHeader() error { return core.Refuse(ErrDamaged, "its header is damaged") }

// parseHeader checks what readHeader returned against the file's size.
func parseHeader(header []byte, size int64) ([]stored, error) {
	body, sum := header[:len(header)-checksumBytes], header[len(header)-checksumBytes:]
	if crc32.Checksum(body, castagnoli()) != binary.LittleEndian.Uint32(sum) {
		return nil, core.Refuse(ErrDamaged, "its header is damaged: the checksum is wrong")
	}
	var items []stored
	names := map[string]bool{}
	room := size - int64(len(header))
	for body = body[preambleBytes:]; len(body) > 0; {
		item, rest, valid := parseItem(body, versionOf(header))
		if !valid || names[item.name] || len(items) == maxItems {
			return nil, errDamagedHeader()
		}
		if uint64(item.length) > uint64(room/item.element.bytes) {
			return nil, core.Refuse(ErrDamaged, "it is cut short within %q, at %d bytes", item.name, size)
		}
		items, names[item.name] = append(items, item), true
		body, room = rest, room-item.bytes()
	}
	if room != 0 {
		return nil, core.Refuse(ErrDamaged, "it has %d bytes after its end", room)
	}
	layOut(items, len(header))
	return items, nil
}

func parseItem(data []byte, version uint32) (item stored, rest []byte, valid bool) {
	var e entry
	if _, err := binary.Decode(data, binary.LittleEndian, &e); err != nil {
		return item, nil, false
	}
	scalar, isScalar := native.Scalar(e.Code)
	d := details{ElementBytes: uint32(scalar.Size())}
	data = data[entryBytes:]
	if version > 1 {
		if _, err := binary.Decode(data, binary.LittleEndian, &d); err != nil {
			return item, nil, false
		}
		data = data[detailsBytes:]
	}
	if int(e.NameBytes)+8*int(d.Dimensions)+int(d.TextBytes) > len(data) || e.Single > 1 || d.ElementBytes == 0 {
		return item, nil, false
	}
	item = stored{name: string(data[:e.NameBytes]), length: int64(e.Length), single: e.Single == 1, checksum: e.Checksum}
	for data = data[e.NameBytes:]; len(item.shape) < int(d.Dimensions); data = data[8:] {
		item.shape = append(item.shape, int(binary.LittleEndian.Uint64(data)))
	}
	item.element = element{e.Code, int64(d.ElementBytes), string(data[:d.TextBytes])}
	switch {
	case e.Code == encodedCode:
		valid = item.single && d.ElementBytes == 1 && item.shape == nil
	case e.Code == perRankCode:
		valid = !item.single && d.ElementBytes == 1 && len(item.shape) == 1 && item.shape[0] > 0 && int64(item.shape[0]) <= item.length/lengthBytes
	case isScalar && item.element == element{code: e.Code, bytes: int64(scalar.Size())}, e.Code == recordCode:
		valid = (!item.single || item.length == 1) && item.fitsShape()
	}
	return item, data[d.TextBytes:], valid
}

func (s stored) fitsShape() bool {
	whole := block.Block{Element: s.element.bytes, Shape: s.shape, Start: make([]int, len(s.shape)), Count: s.shape}
	return s.shape == nil || whole.Check(math.MaxInt) == nil && block.Cells(s.shape) == s.length
}
