package main

import (
	"context"
	"errors"
	"io/fs"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/win"
)

func tour(_ context.Context, world *comm.Comm) error {
	library := mpi.Library()
	say(world, "mpiguard on %s %s, with %d ranks", library.Vendor, library.Version, world.Size())
	for _, stop := range []func(*comm.Comm) error{tourHandlers, tourWindow, tourFile} {
		if err := stop(world); err != nil {
			return err
		}
	}
	say(world, "\nThe default handler is Fatal, which ends the job with a report. Try: mpirun-demo fail rank")
	return nil
}

func sendToNobody(c *comm.Comm) error { return comm.Send(c, []float64{1}, c.Size(), 0) }

func tourHandlers(world *comm.Comm) error {
	c, err := world.Dup()
	if err != nil {
		return err
	}
	if err := errors.Join(c.SetName("tour"), c.SetErrhandler(errhandler.Return)); err != nil {
		return err
	}
	say(c, "\nThe same mistake, a Send to a rank that does not exist, meets three handlers.")
	say(c, "Return: the call returns\n    %v", sendToNobody(c))

	if err := c.SetErrhandler(errhandler.Throw); err != nil {
		return err
	}
	say(c, "Throw: Try catches\n    %v", errhandler.Try(func() error {
		_ = sendToNobody(c)
		return nil
	}))

	own := errhandler.New("tour", func(c *comm.Comm, failure *errhandler.Error) {
		say(c, "A user's handler: it is told\n    class %q, call %s, object %q", failure.Class, failure.Op, c.Name())
	})
	if err := errors.Join(c.SetErrhandler(own), own.Free()); err != nil {
		return err
	}
	_ = sendToNobody(c)
	return c.Free()
}

func tourWindow(world *comm.Comm) error {
	w, _, err := win.Allocate[float64](world, 4)
	if err != nil {
		return err
	}
	if err := errors.Join(w.SetName("tour"), w.SetErrhandler(errhandler.Return), w.Fence()); err != nil {
		return err
	}
	say(world, "\nA window has a handler too. A Put past the end never reaches its target:\n    %v", win.Put(w, []float64{1, 2}, 0, 3))
	return w.Free()
}

func tourFile(world *comm.Comm) error {
	_, err := file.Open(world, "no-such-folder/grid.dat", file.ReadOnly)
	say(world, "\nSo has a file. All ranks get this, and errors.Is(err, fs.ErrNotExist) is %v:\n    %v", errors.Is(err, fs.ErrNotExist), err)
	return nil
}
