package checkpoint

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var (
	opLoad = call.Define("checkpoint.Load", call.Collective)
	opList = call.Define("checkpoint.List", call.Collective)
)

// Load fills the items from the checkpoint at path. The ranks may divide an
// array in any way, but their parts must add up to its length (ErrCount), and
// have its type (ErrType); an item that is not there is ErrName. The whole file
// is verified first, each rank reading its share, and if that fails no item is
// touched. Collective; MPI has no such call.
func Load(c *comm.Comm, path string, items ...Item) error {
	return collective(c, opLoad, path, items, func(s *session) error { return s.withFile(s.load) })
}

// Entry describes an item of a checkpoint.
type Entry struct {
	Name string
	// Type is the elements' underlying Go type, such as "float64". An int is "int64".
	Type string
	// Length is the elements over all ranks, and 1 for a [Value].
	Length int
}

// List returns the items of the checkpoint at path, so that the ranks can size
// their parts. It verifies the header, and leaves the data to [Load]. Collective; MPI has no such call.
func List(c *comm.Comm, path string) (entries []Entry, err error) {
	err = collective(c, opList, path, nil, func(s *session) error {
		return s.withFile(func(_ *os.File, layout []stored) error {
			for _, item := range layout {
				entries = append(entries, Entry{item.name, item.Type.String(), int(item.Length)})
			}
			return nil
		})
	})
	return entries, err
}

// withFile has rank 0 read the header for all.
func (s *session) withFile(work func(*os.File, []stored) error) error {
	file, size, err := openRegular(s.path)
	defer func() { _ = file.Close() }()
	var header []byte
	if s.Rank == 0 && err == nil {
		header, err = readHeader(file, size)
	}
	// Only if rank 0 misses the file may the caller take it for missing.
	if s.Rank != 0 && errors.Is(err, fs.ErrNotExist) {
		err = core.Refuse(errhandler.ErrNotSame, "the first rank has the file and this one has not; all ranks need one path on a shared file system")
	}
	if err := s.settle(err); err != nil {
		return err
	}
	if header, err = native.BroadcastBytes(s.Handle, header, 0); err != nil {
		return err
	}
	layout, err := parseHeader(header, size)
	if err := s.settle(err); err != nil {
		return err
	}
	return work(file, layout)
}

func openRegular(path string) (*os.File, int64, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return file, 0, err
	}
	if !info.Mode().IsRegular() {
		return file, 0, core.Refuse(errhandler.ErrBadFile, "it is not a regular file")
	}
	return file, info.Size(), nil
}

// extent is the bytes of an item that this rank reads. Into is nil if it only verifies them.
type extent struct {
	start, length int64
	into          []byte
	single        bool
}

func (s *session) load(file *os.File, layout []stored) error {
	shares, err := s.shares()
	if err != nil {
		return err
	}
	extents, mismatch := s.divide(layout, shares)
	if err := s.verify(file, layout, extents, mismatch, false); err != nil {
		return err
	}
	// What lands in memory is verified again, in case the file has changed since.
	return s.verify(file, layout, extents, nil, true)
}

func (s *session) divide(layout []stored, shares []share) ([]extent, error) {
	extents := make([]extent, len(layout))
	for i, item := range layout {
		each := (item.bytes() + int64(s.Size) - 1) / int64(s.Size)
		start := min(each*int64(s.Rank), item.bytes())
		extents[i] = extent{start: start, length: min(each, item.bytes()-start)}
	}
	for i, item := range s.items {
		at := slices.IndexFunc(layout, func(other stored) bool { return other.name == item.name })
		switch {
		case at < 0:
			return nil, core.Refuse(errhandler.ErrName, "it has no item %q", item.name)
		case layout[at].Type != item.buf.Type:
			return nil, core.Refuse(errhandler.ErrType, "%q holds %v, not %v", item.name, layout[at].Type, item.buf.Type)
		case int64(layout[at].Length) != shares[i].total:
			return nil, core.Refuse(errhandler.ErrCount, "%q has %d elements, and the ranks ask for %d", item.name, layout[at].Length, shares[i].total)
		}
		extents[at] = extent{shares[i].start * int64(item.buf.Type.Size()), int64(item.buf.Size()), item.buf.Bytes(), item.single}
	}
	return extents, nil
}

// verify compares the checksums, and fills the items on the way if told to.
func (s *session) verify(file *os.File, layout []stored, extents []extent, err error, fill bool) error {
	checksums := make([]uint32, len(layout))
	scratch := make([]byte, 256<<10)
	for i := 0; i < len(extents) && err == nil; i++ {
		e := extents[i]
		var sum uint32
		switch {
		case fill && e.into == nil:
			continue
		case fill:
			_, err = file.ReadAt(e.into, layout[i].offset+e.start)
			sum = crc32.Checksum(e.into, castagnoli())
		default:
			hash := crc32.New(castagnoli())
			_, err = io.CopyBuffer(hash, io.NewSectionReader(file, layout[i].offset+e.start, e.length), scratch)
			sum = hash.Sum32()
		}
		if !e.single || s.Rank == 0 {
			checksums[i] = contribution(sum, layout[i].bytes()-e.start-e.length)
		}
	}
	if errors.Is(err, io.EOF) {
		err = core.Refuse(ErrDamaged, "it was cut short while it was being read")
	}
	if err := s.settle(err); err != nil {
		return err
	}
	if err := native.Combining(checksums, native.BitXor).Run(s.Handle); err != nil {
		return err
	}
	for i, item := range layout {
		loaded := slices.ContainsFunc(s.items, func(wanted Item) bool { return wanted.name == item.name })
		if checksums[i] != item.Checksum && (loaded || !fill) {
			err = core.Refuse(ErrDamaged, "%q is damaged: the checksum is wrong", item.name)
		}
	}
	return s.settle(err)
}
