package checkpoint

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// opened is the file as one rank has opened it. Its header holds every item's
// checksum, so two with the same header are the same.
type opened struct {
	file   *os.File
	size   int64
	header []byte
}

func (o *opened) open(path string) (err error) {
	if o.file, err = openAnew(path, os.O_RDONLY|unix.O_NONBLOCK); err != nil {
		return err
	}
	info, err := o.file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return core.Refuse(errhandler.ErrBadFile, "it is a folder; a series is opened with Config.Open")
	}
	if !info.Mode().IsRegular() {
		return core.Refuse(errhandler.ErrBadFile, "it is not a regular file")
	}
	o.size = info.Size()
	o.header, err = checkpointfile.ReadHeader(o.file, o.size)
	return err
}

// maxOpenings bounds the tries to catch one version of a file that another job keeps replacing.
const maxOpenings = 1000

// withFile runs work once all ranks have opened the same version of the file.
func (s *session) withFile(work func(*os.File, []checkpointfile.Item) error) error {
	var mine opened
	defer func() { _ = mine.file.Close() }()
	for tries, same := 1, false; !same; tries++ {
		earlier := mine
		_ = earlier.file.Close()
		mine = opened{}
		failure := mine.open(s.path)
		// Only if rank 0 misses the file may the caller take it for missing.
		var fault error
		if s.Rank == 0 || mine.file == nil && !errors.Is(failure, fs.ErrNotExist) {
			fault = failure
		}
		if err := s.shareError(fault); err != nil {
			return err
		}
		first, err := native.BroadcastBytes(s.Handle, mine.header, 0)
		if err != nil {
			return err
		}
		differs := failure != nil || !bytes.Equal(first, mine.header)
		anyRank := []bool{differs, tries == 1 || !bytes.Equal(earlier.header, mine.header)}
		if err := native.Combine(s.Handle, anyRank, native.LogicalOr); err != nil {
			return err
		}
		same = !anyRank[0]
		if !same && (!anyRank[1] || tries == maxOpenings) {
			if differs {
				fault = core.Refuse(errhandler.ErrNotSame, "this rank does not see the file that the first rank sees; all ranks need one path on a shared file system")
			}
			return s.shareError(fault)
		}
	}
	layout, err := checkpointfile.ParseHeader(mine.header, mine.size)
	if err := s.shareError(err); err != nil {
		return err
	}
	return work(mine.file, layout)
}
