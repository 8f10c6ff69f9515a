package main

import (
	"context"
	"errors"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/win"
)

// These are the failures that a job can get through, or hide, without our checks.

func writeTooEarly(c *comm.Comm) error {
	cell := []int{1}
	request, err := comm.Isend(c, cell, c.Rank(), 0)
	if err != nil {
		return err
	}
	cell[0] = 2
	if _, err := comm.Recv(c, []int{0}, c.Rank(), 0); err != nil {
		return err
	}
	return comm.WaitAll(context.Background(), request)
}

func putIntoOneCell(_ context.Context, world *comm.Comm, _ bool) error {
	w, _, err := win.Allocate[int](world, 1)
	if err != nil {
		return err
	}
	return errors.Join(w.Fence(), win.Put(w, []int{world.Rank()}, 0, 0), w.Fence(), w.Free())
}

func deadlockBesideHeartbeat(ctx context.Context, world *comm.Comm, culprit bool) error {
	go func() {
		for began := time.Now(); time.Since(began) < 8*time.Second; time.Sleep(10 * time.Millisecond) {
			_ = mpi.Self().Barrier()
		}
		if culprit {
			mpi.Abort(1, errors.New("such a hang aborts nothing, so the demo does"))
		}
	}()
	if _, err := comm.Isend(world, []float64{1}, (world.Rank()+1)%world.Size(), 6); err != nil {
		return err
	}
	return receiveFirst(ctx, world, culprit)
}
