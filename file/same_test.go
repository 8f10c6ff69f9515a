package file

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSamenessAcrossHosts(t *testing.T) {
	shared := fileID{Kernel: 1, Device: 1, Inode: 1, Path: 1, Size: 1, Regular: true}
	local := shared
	local.HostOnly = true
	for name, c := range map[string]struct {
		first, mine fileID
		write, read sameness
	}{
		"a hard link":                   {local, fileID{1, 1, 1, 2, 1, true, true}, sameFile, sameFile},
		"another file of the device":    {shared, fileID{1, 1, 2, 1, 1, true, false}, otherFile, otherFile},
		"one inode on two devices":      {local, fileID{1, 2, 1, 2, 1, true, true}, otherFile, otherFile},
		"another mount point":           {shared, fileID{2, 2, 1, 2, 1, true, false}, sameFile, sameFile},
		"the first rank's host exports": {local, fileID{2, 2, 1, 1, 1, true, false}, sameFile, sameFile},
		"another working folder":        {shared, fileID{2, 1, 2, 2, 1, true, false}, otherFile, otherFile},
		"numbers for each host":         {shared, fileID{2, 2, 2, 1, 1, true, false}, unknownFile, unknownFile},
		"a copy on each host":           {local, fileID{2, 1, 1, 1, 1, true, true}, otherFile, unknownFile},
		"copies of different sizes":     {local, fileID{2, 1, 1, 1, 2, true, true}, otherFile, otherFile},
		"each host's null device":       {fileID{1, 1, 1, 1, 0, false, true}, fileID{2, 2, 2, 1, 0, false, true}, sameFile, sameFile},
	} {
		assert.Equal(t, c.write, c.mine.compare(c.first, false), name)
		assert.Equal(t, c.read, c.mine.compare(c.first, true), name)
	}
}
