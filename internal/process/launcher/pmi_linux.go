//go:build cgo

package launcher

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (l Launch) speaksPMI() bool { return l.PMI > unix.Stderr && hasType(l.PMI, unix.S_IFSOCK) }

// Barrier is a barrier in MPICH's launcher, by version 1 of PMI. It tells whether
// the ranks have met, which under another launcher they do not.
func Barrier() bool {
	l := Current()
	if l.Kind != Hydra || l.Size == 1 || !l.speaksPMI() {
		return false
	}
	if _, err := unix.Write(l.PMI, []byte("cmd=barrier_in\n")); err != nil {
		return false
	}
	for reply := []byte{0}; reply[0] != '\n'; {
		n, err := unix.Read(l.PMI, reply)
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			return false
		}
	}
	return true
}
