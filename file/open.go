package file

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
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
	err := core.ObjectOf(c).TryComposed(opOpen.Over(call.LongCollective), func(b *core.Base) error {
		id, err := b.Renewed()
		if err != nil {
			return err
		}
		internalComm, err := b.DupInternalComm()
		if err != nil {
			return err
		}
		o := opening{Base: b, name: name, mode: mode, hints: h}
		if id.Handle, err = o.open(); err != nil {
			core.Discard(internalComm)
			return err
		}
		f.path, f.system = o.absolute, o.system
		f.knownSize.Store(o.size)
		if err = f.common.OpenWithInternalComm(f, id, internalComm, opOpen.Name, name); err != nil {
			f.system.close()
		}
		return err
	})
	if core.ObjectOf(c).Base().Interrupted(err) {
		return nil, core.CallError(opOpen.Name, name, err)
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

	// libraryPath is the name in a form that the library will not misread.
	absolute, libraryPath string
	// folder is open only if the library must reach the file through it.
	folder *os.File
	system *descriptor
	// size is the file's, as the first rank sees it.
	size int64
	// created says that this rank has made the file, and remade that the library is to make it once more.
	created, remade bool
}

func (o *opening) open() (handle native.Handle, err error) {
	defer func() {
		_ = o.folder.Close()
		if err != nil {
			o.system.close()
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
		o.size = 0
		if err := o.ShareError(o.Handle, o.truncate()); err != nil {
			return 0, err
		}
	}
	mode := accesses[o.mode&access].native
	if native.MisreadsPath(o.libraryPath) {
		o.libraryPath = o.system.path()
	}
	if o.mode&Create != 0 {
		mode |= native.ModeCreate
	}
	if o.remade {
		if o.created {
			err = os.Remove(o.name)
		}
		if err = o.ShareError(o.Handle, err); err != nil {
			return 0, err
		}
	}
	handle, err = native.OpenFile(o.Handle, o.libraryPath, mode, o.hints)
	err = o.ShareError(o.Handle, err)
	if err == nil && o.remade {
		o.system.close()
		o.system, _ = o.openPathOnly()
	}
	return handle, err
}

func (o *opening) checkArguments() (err error) {
	if err := cmp.Or(o.mode.check(), checkName(o.name), o.hints.check()); err != nil {
		return err
	}
	var fits bool
	o.libraryPath, fits = native.LibraryPath(o.name, 0)
	if strings.HasPrefix(o.libraryPath, native.DescriptorPath(0)+"/") {
		folder, _ := filepath.Split(o.name)
		// Without its folder the file is missing too, and a later step says so.
		o.folder, _ = os.OpenFile(folder+".", unix.O_PATH, 0)
		o.libraryPath, fits = native.LibraryPath(o.name, o.folder.Fd())
	}
	if !fits {
		return core.Refuse(errhandler.ErrBadFile, "the name is too long for %s, whose limit is about 200 bytes after the last slash", native.Linked().Vendor)
	}
	o.absolute = o.name
	if !filepath.IsAbs(o.name) {
		var folder string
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

// create has the first rank make the file, if the mode asks for that.
func (o *opening) create() error {
	if o.Rank != 0 || o.mode&Create == 0 {
		return nil
	}
	made, err := os.OpenFile(o.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	o.created = err == nil
	if errors.Is(err, fs.ErrExist) && o.mode&Excl == 0 {
		_, err = os.Stat(o.name)
		if !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		made, err = os.OpenFile(o.name, os.O_WRONLY|os.O_CREATE, 0o666) // The name is a link to nothing.
	}
	if err != nil {
		return err
	}
	return made.Close()
}

// truncate has the first rank cut the file to no bytes. It leaves a device alone, as O_TRUNC does.
func (o *opening) truncate() error {
	if o.Rank != 0 {
		return nil
	}
	info, err := o.system.opened.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return o.system.opened.Truncate(0)
}

// openPathOnly finds the file without opening it. A host answers that from its cache, for all but the first of its ranks.
func (o *opening) openPathOnly() (*descriptor, error) {
	held, err := os.OpenFile(o.name, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	return &descriptor{held: held, flags: accesses[o.mode&access].os}, nil
}

// inspectWithoutOpening returns what openPathOnly can tell of the file, and whether it is a regular one that this rank may open.
func (o *opening) inspectWithoutOpening() (id fileID, usable bool) {
	var err error
	if o.system, err = o.openPathOnly(); err != nil {
		return id, false
	}
	id, err = identify(o.system.held, o.absolute, unix.AT_STATX_DONT_SYNC)
	return id, err == nil && id.Regular && unix.Access(o.system.path(), accesses[o.mode&access].permission) == nil
}

// inspectByOpening opens the file, as the library will.
func (o *opening) inspectByOpening() (id fileID, err error) {
	o.system.close()
	o.system = nil
	opened, err := os.OpenFile(o.name, accesses[o.mode&access].os|unix.O_NONBLOCK, 0o666)
	if err != nil {
		return id, err
	}
	o.system = &descriptor{held: opened, opened: opened}
	info, err := opened.Stat()
	switch {
	case err != nil:
		return id, err
	case info.IsDir():
		return id, &fs.PathError{Op: "open", Path: o.name, Err: unix.EISDIR}
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
		return id, core.Refuse(errhandler.ErrBadFile, "%q is a pipe or a socket, which has no offsets", o.name)
	}
	return identify(opened, o.absolute, unix.AT_STATX_SYNC_AS_STAT)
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
