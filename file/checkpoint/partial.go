package checkpoint

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

const partialSuffix = ".partial"

// openPartial has rank 0 make a new file and mark it, so that the other ranks
// know that they have opened the same one.
func (f *sharedFile) openPartial(s *session) (err error) {
	// The byte after the mark says whether the file's name ends in the mark.
	news := make([]byte, checkpointfile.PreambleBytes+1)
	mark, hasOwnName := news[:checkpointfile.PreambleBytes], &news[checkpointfile.PreambleBytes]
	name := f.target + partialSuffix
	if s.Rank == 0 {
		copy(mark, rand.Text())
		f.partial, err = createPartial(f.target, mark, f.stripes)
		if err == nil && f.partial.Name() != name {
			*hasOwnName = 1
		}
	}
	if err := s.shareError(err); err != nil {
		return err
	}
	if err := combine(s, news, native.BitXor); err != nil {
		return err
	}
	if *hasOwnName == 1 {
		name += "-" + string(mark)
	}
	if s.Rank != 0 {
		f.partial, err = openMarked(name, mark)
	}
	return s.shareError(err)
}

// follow returns the file that a link leads to, which need not be there yet.
func follow(path string) string {
	const kernelsLimit = 40
	for range kernelsLimit {
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if folder, _ := filepath.Split(path); !filepath.IsAbs(next) {
			next = folder + next // Cleaning it would get .. wrong behind another link.
		}
		path = next
	}
	return path
}

func folderOf(path string) string {
	folder, _ := filepath.Split(path)
	return folder + "."
}

func isOnFileSystem(path string, magic int64) bool {
	var disk unix.Statfs_t
	return unix.Statfs(folderOf(path), &disk) == nil && disk.Type == magic
}

func onNFS(path string) bool { return isOnFileSystem(path, unix.NFS_SUPER_MAGIC) }

// writeFlags keeps an NFS client from widening a write to whole pages, over another host's bytes.
func writeFlags(path string) int {
	if onNFS(path) {
		return os.O_RDWR | unix.O_DSYNC
	}
	return os.O_RDWR
}

// lockFile keeps others from locking the file until it is closed.
func lockFile(file *os.File) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 1 << 62, Len: 1})
}

func isLockedByAnother(refusal error) bool {
	return errors.Is(refusal, unix.EAGAIN) || errors.Is(refusal, unix.EACCES)
}

// claimPartial tells whether no other Save is using the file, and keeps others from it until it is closed.
func claimPartial(partial *os.File) bool {
	// A file system without locks leaves only the check before the rename.
	return !isLockedByAnother(lockFile(partial)) && hasItsName(partial)
}

func hasItsName(file *os.File) bool { return file != nil && hasName(file, file.Name()) }

func hasName(file *os.File, name string) bool {
	open, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(name)
	return err == nil && os.SameFile(open, named)
}

func createPartial(target string, mark []byte, stripes int) (*os.File, error) {
	mode := fs.FileMode(0o666)
	switch previous, err := os.Stat(target); {
	case target == "":
		return nil, core.Refuse(errhandler.ErrBadFile, "the path is empty")
	case errors.Is(err, unix.ELOOP):
		return nil, err
	case err == nil && !previous.Mode().IsRegular():
		return nil, core.Refuse(errhandler.ErrBadFile, "it is there, and is not a regular file")
	case err == nil:
		mode = previous.Mode().Perm() | 0o600
	}
	name := target + partialSuffix
	removeLeftover(name)
	partial, err := createStriped(name, mode, stripes)
	if errors.Is(err, fs.ErrExist) || err == nil && !claimPartial(partial) { // Another job is saving there.
		_ = partial.Close()
		partial, err = createStriped(name+"-"+string(mark), mode, stripes)
	}
	if err != nil {
		return nil, err
	}
	if _, err = partial.Write(mark); err != nil {
		return partial, err
	}
	return partial, partial.Sync()
}

// removeLeftover does not use the file again: a rank of an interrupted Save may still be writing to it.
func removeLeftover(name string) {
	if leftover, err := os.OpenFile(name, os.O_RDWR|unix.O_NOFOLLOW, 0); err == nil {
		if claimPartial(leftover) {
			_ = unix.Unlink(name)
		}
		_ = leftover.Close()
	}
}

// openAnew is os.OpenFile for a name that another host has just made. NFS
// remembers that a name is missing until it next looks at the folder.
func openAnew(name string, flags int) (*os.File, error) {
	file, err := os.OpenFile(name, flags, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if folder, err := os.Open(folderOf(name)); err == nil {
			_ = folder.Close()
		}
		file, err = os.OpenFile(name, flags, 0)
	}
	return file, err
}

func openMarked(name string, mark []byte) (*os.File, error) {
	partial, err := openAnew(name, writeFlags(name))
	found := make([]byte, len(mark))
	if err == nil {
		_, err = partial.ReadAt(found, 0)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || err == nil && !bytes.Equal(found, mark) {
		err = core.Refuse(errhandler.ErrNotSame, "%q is not the file that the first rank made; all ranks need one path on a shared file system", name)
	}
	return partial, err
}

// startsWith tells whether the checkpoint at path holds the same data as the one with that header, which has the checksums.
func startsWith(path string, header []byte) bool {
	old, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = old.Close() }()
	start := make([]byte, len(header))
	_, _ = io.ReadFull(old, start)
	return bytes.Equal(start, header)
}

// rename finishes the partial file, and puts it in the target's place.
func (f *sharedFile) rename(header []byte) error {
	partial, target := f.partial, f.target
	if _, err := partial.WriteAt(header, 0); err != nil {
		return err
	}
	if err := partial.Sync(); err != nil {
		return err
	}
	call.NoteProgress() // The folder's sync follows.
	// The last close of the old file frees its blocks, which need not hold up the
	// job. But NFS would first move an open file aside, and leave the name empty for a moment.
	if !onNFS(target) {
		if old, err := os.Open(target); err == nil {
			defer func() { go func() { _ = old.Close() }() }()
		}
	}
	if !hasItsName(partial) {
		return core.Refuse(errhandler.ErrFileInUse, "another Save has replaced %q", partial.Name())
	}
	isNew := f.notesSaved && core.WantsSaved() && !startsWith(target, header)
	if err := os.Rename(partial.Name(), target); err != nil {
		return err
	}
	if isNew {
		core.NoteSaved()
	}
	return syncFolder(folderOf(target))
}
