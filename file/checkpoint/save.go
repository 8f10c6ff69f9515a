package checkpoint

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var opSave = call.Define("checkpoint.Save", call.Collective)

const (
	partialSuffix = ".partial"
	writePiece    = 8 << 20
)

// Save writes the items to path+".partial", syncs that, and renames it to path.
// A failure or a death at any moment leaves the previous checkpoint whole. It
// makes no copy of the arrays. Collective; MPI has no such call.
func Save(c *comm.Comm, path string, items ...Item) error {
	return collective(c, opSave, path, items, (*session).save)
}

func (s *session) save() (err error) {
	shares, err := s.shares()
	if err != nil {
		return err
	}
	layout := make([]stored, len(s.items))
	for i, item := range s.items {
		if layout[i] = (stored{entry: entry{Length: uint64(shares[i].total), Type: item.buf.Type}, name: item.name}); item.single {
			layout[i].Single = 1
		}
	}
	layOut(layout)

	target, partial, err := s.openPartial()
	defer func() {
		_ = partial.Close()
		// After a death, the survivors may be writing the next one already.
		if s.NoteFailure(err); err != nil && partial != nil && s.Rank == 0 && !core.IsLoss(err) {
			_ = os.Remove(partial.Name())
		}
	}()
	if err != nil {
		return err
	}
	// The checksums are ready long before the disk is.
	summed := make(chan []uint32, 1)
	go func() { summed <- s.checksums(shares) }()
	err = s.writeParts(partial, layout, shares)
	checksums := <-summed
	if err := s.settle(err); err != nil {
		return err
	}
	if err := native.Combining(checksums, native.BitXor).Run(s.Handle); err != nil {
		return err
	}
	for i := range layout {
		layout[i].Checksum = checksums[i]
	}
	if s.Rank == 0 {
		err = commit(partial, encodeHeader(layout), target)
	}
	return s.settle(err)
}

// openPartial has rank 0 make a new file and mark it, so that the other ranks
// know that they have opened the same one.
func (s *session) openPartial() (target string, partial *os.File, err error) {
	if target, err = filepath.EvalSymlinks(s.path); err != nil {
		target, err = s.path, nil
	}
	name := target + partialSuffix
	var mark []byte
	if s.Rank == 0 {
		mark = []byte(rand.Text()[:preambleBytes])
		partial, err = createPartial(target, name, mark)
	}
	if err = s.settle(err); err != nil {
		return target, partial, err
	}
	if mark, err = native.BroadcastBytes(s.Handle, mark, 0); err == nil && s.Rank != 0 {
		partial, err = openMarked(name, mark)
	}
	return target, partial, s.settle(err)
}

func createPartial(target, name string, mark []byte) (*os.File, error) {
	mode := fs.FileMode(0o666)
	switch previous, err := os.Stat(target); {
	case target == "":
		return nil, core.Refuse(errhandler.ErrBadFile, "the path is empty")
	case err == nil && !previous.Mode().IsRegular():
		return nil, core.Refuse(errhandler.ErrBadFile, "it is there, and is not a regular file")
	case err == nil:
		mode = previous.Mode().Perm() | 0o600
	}
	if err := unix.Unlink(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, &fs.PathError{Op: "unlink", Path: name, Err: err}
	}
	partial, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	if _, err = partial.Write(mark); err != nil {
		return partial, err
	}
	return partial, partial.Sync()
}

func openMarked(name string, mark []byte) (*os.File, error) {
	partial, err := os.OpenFile(name, os.O_RDWR, 0)
	found := make([]byte, len(mark))
	if err == nil {
		_, err = partial.ReadAt(found, 0)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || err == nil && !bytes.Equal(found, mark) {
		err = core.Refuse(errhandler.ErrNotSame, "%q is not the file that the first rank made; all ranks need one path on a shared file system", name)
	}
	return partial, err
}

// part returns what this rank writes of an item.
func (s *session) part(item Item) []byte {
	if item.single && s.Rank != 0 {
		return nil
	}
	return item.buf.Bytes()
}

func (s *session) checksums(shares []share) []uint32 {
	checksums := make([]uint32, len(s.items))
	for i, item := range s.items {
		following := (shares[i].total - shares[i].start - int64(item.buf.Len)) * int64(item.buf.Type.Size())
		checksums[i] = contribution(crc32.Checksum(s.part(item), castagnoli()), following)
	}
	return checksums
}

func (s *session) writeParts(partial *os.File, layout []stored, shares []share) error {
	for i, item := range s.items {
		at := layout[i].offset + shares[i].start*int64(item.buf.Type.Size())
		for piece := range slices.Chunk(s.part(item), writePiece) {
			if _, err := partial.WriteAt(piece, at); err != nil {
				return err
			}
			// Only a hint, so that the disk works while the next piece is copied.
			_ = unix.SyncFileRange(int(partial.Fd()), at, int64(len(piece)), unix.SYNC_FILE_RANGE_WRITE)
			at += int64(len(piece))
		}
	}
	return partial.Sync()
}

func commit(partial *os.File, header []byte, target string) error {
	if _, err := partial.WriteAt(header, 0); err != nil {
		return err
	}
	if err := partial.Sync(); err != nil {
		return err
	}
	// The last close of the old file frees its blocks, which need not hold up the job.
	if old, err := os.Open(target); err == nil {
		defer func() { go func() { _ = old.Close() }() }()
	}
	if err := os.Rename(partial.Name(), target); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	return cmp.Or(folder.Sync(), folder.Close())
}
