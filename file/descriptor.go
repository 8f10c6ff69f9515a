package file

import (
	"os"
	"sync"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// descriptor is the library's file as the system has it, for the few things that MPI cannot do.
// Each open is a request to a file server, so most ranks only hold the file's place until one of those is needed.
type descriptor struct {
	// held may have been opened with O_PATH. Either way it stays on the file, whatever becomes of the name.
	held  *os.File
	flags int

	mu sync.Mutex
	// opened is nil until it is needed, and may be held itself.
	opened *os.File
}

// open returns nil if the file cannot be opened, or the descriptor is nil, as an adopted file's is.
func (d *descriptor) open() *os.File {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.opened == nil {
		d.opened, _ = os.OpenFile(d.path(), d.flags, 0)
	}
	return d.opened
}

func (d *descriptor) path() string { return native.DescriptorPath(d.held.Fd()) }

func (d *descriptor) close() {
	if d != nil {
		_, _ = d.held.Close(), d.opened.Close()
	}
}
