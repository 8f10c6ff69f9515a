package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// docs/checkpoints.md describes the format.
const (
	magic    = "MPIGCKPT"
	version  = 1
	maxItems = 4096
	maxName  = 255
)

// preamble starts a file of any version.
type preamble struct {
	Magic   [len(magic)]byte
	Version uint32
	// HeaderBytes covers the preamble, the entries and the header's checksum.
	HeaderBytes uint32
}

// entry describes one item. Its name follows it.
type entry struct {
	Length    uint64
	Checksum  uint32
	Type      native.Type
	Single    uint8
	NameBytes uint16
}

const (
	preambleBytes = 16
	entryBytes    = 16
	checksumBytes = 4
	maxHeader     = preambleBytes + maxItems*(entryBytes+maxName) + checksumBytes
)

// stored is an item in a file.
type stored struct {
	entry
	name   string
	offset int64
}

func (s stored) bytes() int64 { return int64(s.Length) * int64(s.Type.Size()) }

// layOut gives the items their offsets, and returns the header's size.
func layOut(items []stored) (headerBytes int) {
	headerBytes = preambleBytes + checksumBytes
	for _, item := range items {
		headerBytes += entryBytes + len(item.name)
	}
	offset := int64(headerBytes)
	for i := range items {
		items[i].offset = offset
		offset += items[i].bytes()
	}
	return headerBytes
}

func encodeHeader(items []stored) []byte {
	header, _ := binary.Append(nil, binary.LittleEndian, preamble{[len(magic)]byte([]byte(magic)), version, uint32(layOut(items))})
	for _, item := range items {
		item.NameBytes = uint16(len(item.name))
		header, _ = binary.Append(header, binary.LittleEndian, item.entry)
		header = append(header, item.name...)
	}
	return binary.LittleEndian.AppendUint32(header, crc32.Checksum(header, castagnoli()))
}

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
	case short == nil && p.Version > version:
		return nil, core.Refuse(ErrDamaged, "it has format version %d, which is newer than this program's %d", p.Version, version)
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
		item, err := parseEntry(body)
		if err != nil || names[item.name] {
			return nil, errDamagedHeader()
		}
		if item.Length > uint64(room)/uint64(item.Type.Size()) {
			return nil, core.Refuse(ErrDamaged, "it is cut short within %q, at %d bytes", item.name, size)
		}
		items, names[item.name] = append(items, item), true
		body, room = body[entryBytes+len(item.name):], room-item.bytes()
	}
	if room != 0 {
		return nil, core.Refuse(ErrDamaged, "it has %d bytes after its end", room)
	}
	layOut(items)
	return items, nil
}

func parseEntry(data []byte) (item stored, err error) {
	if _, err := binary.Decode(data, binary.LittleEndian, &item.entry); err != nil {
		return item, err
	}
	name := data[entryBytes:]
	if int(item.NameBytes) > len(name) || item.Type > native.Bool || item.Single > 1 || item.Single == 1 && item.Length != 1 {
		return item, errors.ErrUnsupported
	}
	item.name = string(name[:item.NameBytes])
	return item, nil
}
