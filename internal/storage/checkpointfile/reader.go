package checkpointfile

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Reader reads a whole checkpoint in one process, without MPI.
type Reader struct {
	Version uint32
	Size    int64
	Items   []Item
	file    *os.File
}

// Open opens a checkpoint and lists its items. It verifies the header and the file's size, and none of the data.
func Open(path string) (*Reader, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // A named pipe would otherwise wait for a writer.
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file}
	if err := r.readItems(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) readItems() error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return Damaged("it is no regular file")
	}
	header, err := ReadHeader(r.file, info.Size())
	if err != nil {
		return err
	}
	r.Version, r.Size = VersionOf(header), info.Size()
	r.Items, err = ParseHeader(header, r.Size)
	return err
}

// Close closes the file. It has no error to report, since nothing was written.
func (r *Reader) Close() { _ = r.file.Close() }

// Copy writes an item's data to w, a piece at a time. The checksum covers the very bytes that w got,
// and is known only at the end, so after an error they must be discarded.
func (r *Reader) Copy(w io.Writer, item Item) error {
	const pieceBytes = 1 << 20
	var checksum uint32
	buffer := make([]byte, min(item.Bytes(), pieceBytes))
	for done := int64(0); done < item.Bytes(); done += pieceBytes {
		piece := buffer[:min(item.Bytes()-done, pieceBytes)]
		if err := ReadAt(r.file, piece, item.Offset+done); err != nil {
			return err
		}
		checksum = Sum(checksum, piece)
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	if checksum != item.Checksum {
		return item.WrongChecksum()
	}
	return nil
}

// Verify checks every byte after the header. It returns each fault, so that users learn which items they can still export.
func (r *Reader) Verify() (faults []error) {
	for _, item := range r.Items {
		if err := item.VerifyPadding(r.file); err != nil {
			faults = append(faults, err)
		}
		if err := r.Copy(io.Discard, item); err != nil {
			faults = append(faults, err)
		}
	}
	return faults
}
