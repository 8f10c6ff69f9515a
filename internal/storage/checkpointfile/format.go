// Package checkpointfile is the format of a checkpoint, and the names in a series' folder.
// It needs neither MPI nor cgo, so the mpiguard command can use it too.
package checkpointfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/storage/block"
)

// ErrDamaged is checkpoint.ErrDamaged.
var ErrDamaged = errhandler.NewClass("unusable checkpoint")

// Damaged returns an error of the class ErrDamaged.
func Damaged(format string, args ...any) error { return refuse(ErrDamaged, format, args...) }

func refuse(class errhandler.Class, format string, args ...any) error {
	return &errhandler.Error{Class: class, Err: fmt.Errorf(format, args...)}
}

// docs/formats.md describes the format.
const (
	// Magic starts every checkpoint.
	Magic         = "MPIGCKPT"
	newestVersion = 4
	// PreambleBytes is the start of the header, which is the same in all versions.
	PreambleBytes = 16
	// LengthBytes is for each rank's length in a PerRank item, which stand before the values.
	LengthBytes = 8
)

// The limits of a file.
const (
	MaxItems      = 4096
	MaxName       = 255
	MaxDimensions = 32
	MaxText       = math.MaxUint16
)

// preamble starts a file of any version.
type preamble struct {
	Magic   [len(Magic)]byte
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
	entryBytes    = 16
	detailsBytes  = 8
	checksumBytes = 4
	maxHeader     = PreambleBytes + MaxItems*(entryBytes+detailsBytes+MaxName+8*MaxDimensions+MaxText) + checksumBytes
)

// EncodeHeader returns the header of a file with these items, in the newest version of the format.
func EncodeHeader(items []Item) []byte {
	header := make([]byte, PreambleBytes)
	for _, item := range items {
		e := entry{Length: uint64(item.Length), Checksum: item.Checksum, Code: item.Element.Code, NameBytes: uint16(len(item.Name))}
		if item.Single {
			e.Single = 1
		}
		header, _ = binary.Append(header, binary.LittleEndian, e)
		header, _ = binary.Append(header, binary.LittleEndian, details{uint32(item.Element.Bytes), uint16(len(item.Shape)), uint16(len(item.Element.Text))})
		header = append(header, item.Name...)
		for _, extent := range item.Shape {
			header = binary.LittleEndian.AppendUint64(header, uint64(extent))
		}
		header = append(header, item.Element.Text...)
	}
	_, _ = binary.Encode(header, binary.LittleEndian, preamble{[len(Magic)]byte([]byte(Magic)), newestVersion, uint32(len(header) + checksumBytes)})
	return binary.LittleEndian.AppendUint32(header, Sum(0, header))
}

// VersionOf returns the format's version, given what ReadHeader has returned.
func VersionOf(header []byte) uint32 { return binary.LittleEndian.Uint32(header[len(Magic):]) }

// ReadHeader reads the header of a file of that size. It allocates no more than the file holds, whatever a damaged length says.
func ReadHeader(file io.ReaderAt, size int64) ([]byte, error) {
	start := make([]byte, min(size, PreambleBytes))
	_, err := file.ReadAt(start, 0)
	if err != nil && size > 0 {
		return nil, err
	}
	var p preamble
	_, short := binary.Decode(start, binary.LittleEndian, &p)
	switch {
	case !bytes.HasPrefix([]byte(Magic), start[:min(len(start), len(Magic))]):
		return nil, Damaged("it is another kind of file, which does not start with %q", Magic)
	case short == nil && p.Version > newestVersion:
		return nil, Damaged("it has format version %d, which is newer than this program's %d", p.Version, newestVersion)
	case short == nil && (p.Version == 0 || p.HeaderBytes < PreambleBytes+checksumBytes || p.HeaderBytes > maxHeader):
		return nil, errDamagedHeader()
	case short != nil || int64(p.HeaderBytes) > size:
		return nil, Damaged("it is cut short within its header, at %d bytes", size)
	}
	header := make([]byte, p.HeaderBytes)
	_, err = file.ReadAt(header, 0)
	return header, err
}

func errDamagedHeader() error { return Damaged("its header is damaged") }

// ParseHeader returns the items that a header from ReadHeader lists, with their places. They must fill a file of that size exactly.
func ParseHeader(header []byte, size int64) ([]Item, error) {
	body, sum := header[:len(header)-checksumBytes], header[len(header)-checksumBytes:]
	if Sum(0, body) != binary.LittleEndian.Uint32(sum) {
		return nil, Damaged("its header is damaged: the checksum is wrong")
	}
	var items []Item
	names := map[string]bool{}
	room := size - int64(len(header))
	for body = body[PreambleBytes:]; len(body) > 0; {
		item, rest, valid := parseItem(body, VersionOf(header))
		if !valid || names[item.Name] || len(items) == MaxItems {
			return nil, errDamagedHeader()
		}
		fits := uint64(item.Length) <= uint64(room/item.Element.Bytes)
		if fits && VersionOf(header) >= alignedVersion {
			item.Padding = paddingBefore(size-room, item.Bytes())
		}
		if !fits || item.Padding > room-item.Bytes() {
			return nil, Damaged("it is cut short within %q, at %d bytes", item.Name, size)
		}
		item.Offset = size - room + item.Padding
		items, names[item.Name] = append(items, item), true
		body, room = rest, room-item.Padding-item.Bytes()
	}
	if room != 0 {
		return nil, Damaged("it has %d bytes after its end", room)
	}
	return items, nil
}

func parseItem(data []byte, version uint32) (item Item, rest []byte, valid bool) {
	var e entry
	if _, err := binary.Decode(data, binary.LittleEndian, &e); err != nil {
		return item, nil, false
	}
	scalar, isScalar := Scalar(e.Code)
	d := details{ElementBytes: uint32(scalar.Bytes)}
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
	item = Item{Name: string(data[:e.NameBytes]), Length: int64(e.Length), Single: e.Single == 1, Checksum: e.Checksum}
	for data = data[e.NameBytes:]; len(item.Shape) < int(d.Dimensions); data = data[8:] {
		item.Shape = append(item.Shape, int(binary.LittleEndian.Uint64(data)))
	}
	item.Element = Element{e.Code, int64(d.ElementBytes), string(data[:d.TextBytes])}
	switch {
	case e.Code == EncodedCode:
		valid = item.Single && d.ElementBytes == 1 && item.Shape == nil
	case e.Code == PerRankCode:
		valid = !item.Single && d.ElementBytes == 1 && len(item.Shape) == 1 && item.Shape[0] > 0 && int64(item.Shape[0]) <= item.Length/LengthBytes
	case isScalar && item.Element == scalar, e.Code == RecordCode:
		valid = (!item.Single || item.Length == 1) && item.fitsShape()
	}
	return item, data[d.TextBytes:], valid
}

func (item Item) fitsShape() bool {
	whole := block.Block{Element: item.Element.Bytes, Shape: item.Shape, Start: make([]int, len(item.Shape)), Count: item.Shape}
	return item.Shape == nil || whole.Check(math.MaxInt) == nil && block.Cells(item.Shape) == item.Length
}
