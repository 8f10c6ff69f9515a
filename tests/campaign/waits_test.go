package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// In these parts of a program a rank waits for something that MPI cannot see, which is no hang.

// slowSeconds is longer than a proof takes.
const slowSeconds = 5

var (
	lateness = kind{name: "late", run: func(t turn) error {
		if t.rank() == t.root() {
			time.Sleep(slowSeconds * time.Second)
		}
		return nil
	}}
	longTimer = kind{name: "long timer", run: func(t turn) error {
		if t.rank() == t.root() {
			return t.awaitTimer(slowSeconds * time.Second)
		}
		return nil
	}}
	slowDisk = kind{name: "slow disk", run: turn.writeSlowly}
)

func (t turn) timers() error { return t.awaitTimer(time.Duration(t.variant%5) * time.Millisecond) }

// awaitTimer waits for a message that nobody sends, until a timer cancels the wait's context.
func (t turn) awaitTimer(delay time.Duration) error {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	if t.variant/8%2 == 0 {
		defer time.AfterFunc(delay, cancel).Stop()
	} else {
		ctx, cancel = context.WithTimeout(ctx, delay)
		defer cancel()
	}
	timedOut := func(err error) error {
		if err != nil && errors.Is(err, ctx.Err()) {
			return nil
		}
		return cmp.Or(err, errWrongData)
	}
	source := []int{t.previous(), comm.AnySource}[t.variant/16%2]
	if t.variant/32%2 == 0 {
		_, _, err := comm.RecvValue[int](ctx, t.c, source, t.id)
		return timedOut(err)
	}
	request, err := comm.Irecv(t.c, t.room(), source, t.id)
	if err != nil {
		return err
	}
	return cmp.Or(timedOut(harness.Second(request.Wait(ctx))), request.Cancel(), harness.Second(request.Wait(t.ctx)))
}

// writeSlowly has one rank's Close, Sync or Save take seconds, on the step's communicator or on Self.
func (t turn) writeSlowly() (err error) {
	folder, name := filepath.Split(t.path)
	c, path, isSlow := t.c, filepath.Join(folder, "slow-"+name), t.rank() == t.root()
	if t.variant/8%2 == 0 {
		if !isSlow {
			return nil
		}
		c = mpi.Self()
	}
	// stalled asks testdata/slow_disk.c to hold up a system call, and checks that it has.
	stalled := func(systemCall string, call func() error) error {
		if !isSlow {
			return call()
		}
		request := filepath.Join(folder, fmt.Sprintf("stall-%s-%d", systemCall, os.Getpid()))
		err := cmp.Or(os.WriteFile(request, nil, 0o666), call())
		if os.Remove(request) == nil && err == nil {
			return fmt.Errorf("step %d: no %s was slow", t.id, systemCall)
		}
		return err
	}
	slowCall := []string{"Close", "Sync", "Save"}[t.variant/16%3]
	if slowCall == "Save" {
		return stalled("fsync", func() error { return checkpoint.Save(c, path, checkpoint.Array("data", t.room())) })
	}
	f, err := file.Open(c, path, file.WriteOnly|file.Create)
	if err != nil {
		return err
	}
	err = harness.Second(file.WriteAt(f, t.dataOf(t.rank()), int64(8*t.length*c.Rank())))
	if slowCall == "Close" {
		return cmp.Or(err, stalled("close", f.Close))
	}
	return cmp.Or(err, stalled("fsync", f.Sync), f.Close())
}

// besideListener runs the program while a goroutine waits for values from any rank. It gets one, at the start.
func (p *plan) besideListener(ctx context.Context, world *comm.Comm, program func(context.Context, *comm.Comm) error) error {
	c, err := world.Dup()
	if err != nil {
		return err
	}
	// A death ends the listener and no more, since the program may recover from it.
	if err := c.SetErrhandler(errhandler.Return); err != nil {
		return err
	}
	listening, cancel := context.WithCancel(ctx)
	heard := make(chan error, 2)
	go func() {
		for range cap(heard) {
			_, _, err := comm.RecvValue[string](listening, c, comm.AnySource, 0)
			heard <- err
		}
		close(heard)
	}()
	defer func() {
		cancel()
		for range heard {
		}
		_ = c.Free()
	}()
	if err := comm.SendValue(c, "hello", (c.Rank()+1)%c.Size(), 0); err != nil {
		return err
	}
	if err := <-heard; err != nil {
		return err
	}
	for range p.emptyRuns {
		if err := ulfm.Run(ctx, world, func(context.Context, *comm.Comm) error { return nil }); err != nil {
			return err
		}
	}
	// No rank fails in a step before all have left those calls, which would forgive its death.
	return inOrder(world.Barrier, func() error { return program(ctx, world) })
}
