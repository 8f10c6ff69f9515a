package file

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Mode says how to open a file: one of the first three, or-ed with any of the others.
type Mode int

// The modes. Create does not empty a file that exists: Trunc does.
const (
	ReadOnly Mode = 1 << iota
	WriteOnly
	ReadWrite
	Create        // make the file if it is missing
	Excl          // with Create, fail if it exists
	DeleteOnClose // remove it at Close
	Trunc         // empty it, once all ranks can open it
)

const access = ReadOnly | WriteOnly | ReadWrite

var accesses = map[Mode]struct {
	native, os int
	permission uint32
}{
	ReadOnly:  {native.ModeReadOnly, os.O_RDONLY, unix.R_OK},
	WriteOnly: {native.ModeWriteOnly, os.O_WRONLY, unix.W_OK},
	ReadWrite: {native.ModeReadWrite, os.O_RDWR, unix.R_OK | unix.W_OK},
}

func modeOf(theirs int) Mode {
	for mode, flags := range accesses {
		if theirs&flags.native != 0 {
			return mode
		}
	}
	return 0
}

func (m Mode) check() error {
	_, one := accesses[m&access]
	switch {
	case !one || m&^(access|Create|Excl|DeleteOnClose|Trunc) != 0:
		return core.Refuse(errhandler.ErrAmode, "mode %#x must have one of ReadOnly, WriteOnly and ReadWrite, and no unknown bit", int(m))
	case m&ReadOnly != 0 && m&(Create|Excl|Trunc) != 0:
		return core.Refuse(errhandler.ErrAmode, "ReadOnly cannot go with Create, Excl or Trunc")
	case m&(Create|Excl) == Excl:
		return core.Refuse(errhandler.ErrAmode, "Excl needs Create")
	}
	return nil
}

func (m Mode) allows(writes bool) error {
	switch {
	case writes && m&ReadOnly != 0:
		return core.Refuse(errhandler.ErrReadOnly, "it was opened ReadOnly")
	case !writes && m&WriteOnly != 0:
		return core.Refuse(errhandler.ErrAccess, "it was opened WriteOnly")
	}
	return nil
}
