package file

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var opOpen = call.Define("Open", call.Collective).Agreeing()

// Open opens one file, in one mode, on all ranks of c. The name means what it
// does to os.Open. Errors go to the handler of [SetDefaultErrhandler].
// Collective; MPI_File_open.
func Open(c *comm.Comm, name string, mode Mode) (*File, error) {
	return Hints(nil).Open(c, name, mode)
}

// Open is the function [Open] with these hints. Collective; MPI_File_open with an MPI_Info.
func (h Hints) Open(c *comm.Comm, name string, mode Mode) (*File, error) {
	f := &File{mode: mode}
	err := (*core.Object[*comm.Comm])(c).Try(opOpen.Over(math.MaxInt32), func(b *core.Base) error {
		if err := b.AnnounceOwn(&audit.Signature{Op: opOpen}); err != nil {
			return err
		}
		id, err := b.Renewed()
		if err != nil {
			return err
		}
		line, err := b.DupLine()
		if err != nil {
			return err
		}
		o := opening{Base: b, name: name, mode: mode, hints: h}
		if id.Handle, err = o.open(); err != nil {
			core.Discard(line)
			return err
		}
		f.path, f.system = o.absolute, o.system
		f.common.Base().SetLine(line)
		if err = f.common.Open(f, id, opOpen.Name, name, family.Default()); err != nil {
			_, _ = f.system.Close(), f.common.Base().FreeLine() // Closing the library's file would take all ranks.
		}
		return err
	})
	if (*core.Object[*comm.Comm])(c).Base().Interrupted(err) {
		return nil, core.Label(opOpen.Name, name, err)
	}
	if err != nil {
		return nil, family.Fail(opOpen.Name, name, err)
	}
	return f, nil
}

// opening tries the file through the system first. That gives the same class on
// every library, and keeps a rank from failing alone inside MPI_File_open.
type opening struct {
	*core.Base
	name  string
	mode  Mode
	hints Hints

	absolute, spelled string
	folder, system    *os.File
	created           bool
}

func (o *opening) open() (handle native.Handle, err error) {
	defer func() {
		_ = o.folder.Close()
		if err != nil {
			_ = o.system.Close()
		}
		if err != nil && o.created {
			_ = os.Remove(o.name)
		}
	}()
	for _, step := range []func() error{o.checkArguments, o.create, o.compare} {
		if err := o.ShareError(o.Handle, step()); err != nil {
			return 0, err
		}
	}
	if o.mode&Trunc != 0 {
		if err := o.ShareError(o.Handle, o.empty()); err != nil {
			return 0, err
		}
	}
	mode := accesses[o.mode&access].native
	byDescriptor := native.MisreadsPath(o.spelled)
	if byDescriptor {
		o.spelled = native.DescriptorPath(o.system.Fd())
	}
	if o.mode&Create != 0 {
		mode |= native.ModeCreate
		// Hints such as striping work only on a file that the library creates.
		if o.created && len(o.hints) > 0 && !byDescriptor {
			err = os.Remove(o.name)
		}
		if err = o.ShareError(o.Handle, err); err != nil {
			return 0, err
		}
	}
	handle, err = native.OpenFile(o.Handle, o.spelled, mode, o.hints)
	if err = o.ShareError(o.Handle, err); err == nil && o.mode&Create != 0 && !byDescriptor {
		_ = o.system.Close() // The library may have made the file anew.
		o.system, _ = os.OpenFile(o.name, accesses[o.mode&access].os, 0)
	}
	return handle, err
}

func (o *opening) checkArguments() (err error) {
	if err := cmp.Or(o.mode.check(), checkName(o.name), o.hints.check()); err != nil {
		return err
	}
	folder, _ := filepath.Split(o.name)
	// Without its folder the file is missing too, and a later step says so.
	o.folder, _ = os.OpenFile(folder+".", unix.O_PATH, 0)
	var fits bool
	if o.spelled, fits = native.LibraryPath(o.name, o.folder.Fd()); !fits {
		return core.Refuse(errhandler.ErrBadFile, "the name is too long for %s, whose limit is about 200 bytes after the last slash", native.Linked().Vendor)
	}
	if o.absolute = o.name; !filepath.IsAbs(o.name) {
		folder, err = os.Getwd()
		o.absolute = folder + "/" + o.name
	}
	return err
}

func checkName(name string) error {
	if strings.ContainsRune(name, 0) {
		return core.Refuse(errhandler.ErrBadFile, "the name holds a NUL byte")
	}
	return nil
}

func (o *opening) create() error {
	if o.Rank != 0 || o.mode&Create == 0 {
		return nil
	}
	made, err := os.OpenFile(o.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	o.created = err == nil
	if errors.Is(err, fs.ErrExist) && o.mode&Excl == 0 {
		if _, err := os.Stat(o.name); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		made, err = os.OpenFile(o.name, os.O_WRONLY|os.O_CREATE, 0o666) // The name is a link to nothing.
	}
	if err != nil {
		return err
	}
	return made.Close()
}

// empty leaves a device alone, as the system's own flag does.
func (o *opening) empty() error {
	info, err := o.system.Stat()
	if err != nil || o.Rank != 0 || !info.Mode().IsRegular() {
		return err
	}
	return o.system.Truncate(0)
}

func (o *opening) probe() (id fileID, err error) {
	flags := accesses[o.mode&access].os | unix.O_NONBLOCK
	if o.system, err = os.OpenFile(o.name, flags, 0o666); err != nil {
		return id, err
	}
	info, err := o.system.Stat()
	switch {
	case err != nil:
		return id, err
	case info.IsDir():
		return id, &fs.PathError{Op: "open", Path: o.name, Err: unix.EISDIR}
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
		return id, core.Refuse(errhandler.ErrBadFile, "%q is a pipe or a socket, which has no offsets", o.name)
	}
	return identify(o.system, o.absolute)
}

// Delete removes a file, and not a folder. Errors go to the handler of
// [SetDefaultErrhandler]. Local; stands for MPI_File_delete.
func Delete(name string) error {
	return family.Fail("Delete", name, core.UseMPI(func() error {
		if err := checkName(name); err != nil {
			return err
		}
		if err := unix.Unlink(name); err != nil {
			return &fs.PathError{Op: "unlink", Path: name, Err: err}
		}
		return nil
	}))
}
