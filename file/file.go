// Package file has files that the ranks of a communicator open together.
//
// A file's errors are returned by default. A collective call that fails on one
// rank fails on all, with the same class, the path and the failing rank. Classes
// match the errors of io/fs under errors.Is.
package file

import (
	"sync"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// File is an open file. It is safe for concurrent use, with one collective at a time.
type File struct {
	common core.Object[*File]

	mode Mode
	// path is absolute, or "" for an adopted file.
	path string
	// system is the same file through the system, or nil for an adopted one.
	system *descriptor
	// knownSize is a length that the file has been seen to have. A read within it need not ask for the size.
	knownSize atomic.Int64
	// viewing keeps transfers and a change of view apart.
	viewing sync.RWMutex
	view    view
	// unsynced is what this rank has written since the last Sync.
	unsynced struct {
		sync.Mutex
		call.Unsynced
		bytes int64
	}
}

var family = core.NewFamily[*File](native.KindFile, errhandler.Return, (*File).object)

func (f *File) object() *core.Object[*File] {
	if f == nil {
		return nil
	}
	return &f.common
}

// DefaultErrhandler returns the handler of [SetDefaultErrhandler], at first
// Return. Local; MPI_File_get_errhandler on MPI_FILE_NULL.
func DefaultErrhandler() *errhandler.Handler { return family.Default() }

// SetDefaultErrhandler sets the handler that new files start with. It also gets
// the errors of [Open], [Delete] and package checkpoint, with a nil file. Local;
// MPI_File_set_errhandler on MPI_FILE_NULL.
func SetDefaultErrhandler(h *errhandler.Handler) error {
	err := family.SetDefault(h)
	if err == nil && core.Running() {
		err = core.UseMPI(func() error { return native.KindFile.SetHandler(native.FileNull(), h == errhandler.Return) })
	}
	return family.Fail("SetDefaultErrhandler", "", err)
}

// Name returns the name that reports use, which is at first the path given to Open. Local; no MPI call.
func (f *File) Name() string { return f.object().Name() }

// SetName changes the name in this rank's reports, and not the file's. Local; no MPI call.
func (f *File) SetName(name string) error { return f.object().SetName(name) }

// Errhandler returns the handler, which needs no Free. Local; MPI_File_get_errhandler.
func (f *File) Errhandler() *errhandler.Handler { return f.object().Errhandler() }

// SetErrhandler attaches h. Local; MPI_File_set_errhandler.
func (f *File) SetErrhandler(h *errhandler.Handler) error { return f.object().SetErrhandler(h) }

// CallErrhandler raises err as if a call on f had failed, and returns it. Nil
// does nothing. Local; MPI_File_call_errhandler.
func (f *File) CallErrhandler(err error) error { return f.object().CallErrhandler(err) }

// Index returns the integer that [FromIndex] takes. It is never reused. Local; no MPI call.
func (f *File) Index() f2c.Index { return f.object().Index() }

// FromIndex returns the file at index. One that was closed is ErrFreed. Local; no MPI call.
func FromIndex(index f2c.Index) (*File, error) { return family.FromIndex(index) }

// Fortran returns the integer by which Fortran and C know the file. Their failed
// calls on it reach its handler. Local; MPI_File_c2f.
func (f *File) Fortran() (f2c.Fint, error) { return f.object().Fortran() }

// FromFortran returns the file that has the given integer. One that foreign code
// opened is adopted. MPI does not tell us when its owner closes it, so call
// [File.Close] first, which leaves it open. Local; MPI_File_f2c.
func FromFortran(fint f2c.Fint) (*File, error) {
	return family.FromFortran(fint, func(handle native.Handle) (*File, *core.Object[*File], error) {
		mode, _, err := native.FileLayout(handle)
		f := &File{mode: modeOf(mode)}
		return f, f.object(), err
	})
}
