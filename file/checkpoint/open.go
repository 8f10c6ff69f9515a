package checkpoint

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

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
	err    error
}

func openCheckpoint(path string) (o opened) {
	o.file, o.size, o.err = openRegular(path)
	if o.err == nil {
		o.header, o.err = checkpointfile.ReadHeader(o.file, o.size)
	}
	return o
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
		mine = openCheckpoint(s.path)
		// Only if rank 0 misses the file may the caller take it for missing.
		var fault error
		if s.Rank == 0 || mine.file == nil && !errors.Is(mine.err, fs.ErrNotExist) {
			fault = mine.err
		}
		if err := s.shareError(fault); err != nil {
			return err
		}
		first, err := native.BroadcastBytes(s.Handle, mine.header, 0)
		if err != nil {
			return err
		}
		differs := mine.err != nil || !bytes.Equal(first, mine.header)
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
