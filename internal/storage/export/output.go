package export

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Replace gives path what write has written, once that is whole and on the disk. After an error, or
// if ctx ends first, the folder is as it was. It follows a symbolic link, and keeps an existing file's permissions.
func Replace(ctx context.Context, path string, write func(io.Writer) error) error {
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		path = target
	}
	old, err := statExisting(path)
	if err != nil {
		return err
	}
	folder, _ := filepath.Split(path)
	partial, err := os.OpenFile(folder+"mpiguard-"+rand.Text()+".partial", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return asFailureOf(path, err)
	}
	if old != nil {
		_ = partial.Chmod(old.Mode().Perm()) // Some file systems have no permissions.
	}
	err = write(partialWriter{ctx, path, partial})
	if err == nil {
		err = asFailureOf(path, partial.Sync())
	}
	err = cmp.Or(err, asFailureOf(path, partial.Close()), context.Cause(ctx))
	if err == nil {
		err = asFailureOf(path, os.Rename(partial.Name(), path))
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return nil
}

// statExisting returns the file that is at path, if any. It refuses what a rename would destroy and a plain write would not.
func statExisting(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, asFailureOf(path, err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%q is there already, and is no regular file", path)
	}
	return info, asFailureOf(path, unix.Access(path, unix.W_OK))
}

// partialWriter is the partial file, which takes nothing more once the context has ended.
type partialWriter struct {
	ctx     context.Context
	path    string
	partial *os.File
}

func (o partialWriter) Write(data []byte) (int, error) {
	if err := context.Cause(o.ctx); err != nil {
		return 0, err
	}
	n, err := o.partial.Write(data)
	return n, asFailureOf(o.path, err)
}

// asFailureOf names the user's file in place of the partial one.
func asFailureOf(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %q: %w", path, cmp.Or(errors.Unwrap(err), err))
}
