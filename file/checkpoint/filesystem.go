package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// followLinks returns the file that a link leads to, which need not be there yet.
func followLinks(path string) string {
	const kernelsLimit = 40
	for range kernelsLimit {
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		folder, _ := filepath.Split(path)
		if !filepath.IsAbs(next) {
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

func hasItsName(file *os.File) bool { return file != nil && hasName(file, file.Name()) }

func hasName(file *os.File, name string) bool {
	open, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(name)
	return err == nil && os.SameFile(open, named)
}

// openAnew is os.OpenFile for a name that another host has just made. NFS
// remembers that a name is missing until it next looks at the folder.
func openAnew(name string, flags int) (*os.File, error) {
	file, err := os.OpenFile(name, flags, 0)
	if errors.Is(err, fs.ErrNotExist) {
		folder, _ := os.Open(folderOf(name))
		_ = folder.Close()
		file, err = os.OpenFile(name, flags, 0)
	}
	return file, err
}

// startsWith tells whether the file begins with these bytes. A header has the checksums, so two checkpoints with the same one hold the same data.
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

func syncFolderOf(path string) error {
	folder, err := os.Open(folderOf(path))
	if err != nil {
		return err
	}
	return cmp.Or(folder.Sync(), folder.Close())
}
