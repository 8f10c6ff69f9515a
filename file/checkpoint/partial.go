package checkpoint

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"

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
	announcement := make([]byte, checkpointfile.PreambleBytes+1)
	mark, hasOwnName := announcement[:checkpointfile.PreambleBytes], &announcement[checkpointfile.PreambleBytes]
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
	if err := combine(s, announcement, native.BitXor); err != nil {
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

// claimPartial tells whether no other Save is using the file, and keeps others from it until it is closed.
func claimPartial(partial *os.File) bool {
	// A file system without locks leaves only the check before the rename.
	return !isLockedByAnother(lockFile(partial)) && hasItsName(partial)
}

func createPartial(target string, mark []byte, stripes int) (*os.File, error) {
	mode := fs.FileMode(0o666)
	previous, err := os.Stat(target)
	switch {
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

// removeLeftover removes a partial file that no Save has locked. It is never used again, since a rank of an interrupted Save may still be writing to it.
func removeLeftover(name string) {
	leftover, err := os.OpenFile(name, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err == nil {
		if claimPartial(leftover) {
			_ = unix.Unlink(name)
		}
		_ = leftover.Close()
	}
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
		old, err := os.Open(target)
		if err == nil {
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
	return syncFolderOf(target)
}
