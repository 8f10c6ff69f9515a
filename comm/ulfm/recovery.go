package ulfm

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/native"
)

// recovery is one call of Run.
type recovery struct {
	parent  *comm.Comm
	handler *errhandler.Handler
	current atomic.Pointer[attempt]
}

// attempt is one call of the user's function.
type attempt struct {
	comm   *comm.Comm
	base   *core.Base
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// The flags that the ranks agree on after an attempt.
const (
	complete = 1 << iota // fn succeeded, and no rank died
	noError              // fn had no error of its own
)

func (r *recovery) died(e event.Event) {
	if a := r.current.Load(); a != nil && slices.Contains(a.base.Members, int32(e.Source)) {
		a.cancel(e.Err)
		a.base.Scope.Revoke()
	}
}

// regroup replaces the current attempt with one on the ranks that are still alive.
func (r *recovery) regroup(ctx context.Context) error {
	next := &attempt{}
	err := objectOf(r.parent).Do(opRun.Plain(), func(b *core.Base) (err error) {
		next.comm, err = shrink(b, &core.Scope{}, r.handler, b.Name())
		return err
	})
	if err != nil {
		return err
	}
	next.base = objectOf(next.comm).Base()
	next.ctx, next.cancel = context.WithCancelCause(ctx)
	r.close()
	r.current.Store(next)
	return nil
}

func (r *recovery) close() {
	if a := r.current.Load(); a != nil && !a.base.Freed() {
		a.cancel(nil)
		if a.comm.SetErrhandler(errhandler.Return) == nil {
			_ = a.comm.Free() // A goroutine of fn may still be in a call on it.
		}
	}
}

// dead lists the world ranks that the recovery has left behind.
func (r *recovery) dead() []int {
	a := r.current.Load()
	if a == nil {
		return nil
	}
	var dead []int
	alive := a.base.Members
	for _, member := range objectOf(r.parent).Base().Members {
		if len(alive) > 0 && alive[0] == member {
			alive = alive[1:]
		} else {
			dead = append(dead, int(member))
		}
	}
	return dead
}

func (a *attempt) run(fn func(context.Context, *comm.Comm) error) error {
	returned := false
	defer func() {
		if !returned {
			event.Crash(abort.PanicReport("", recover()), opRun.Name)
		}
	}()
	err := errhandler.Try(func() error { return fn(a.ctx, a.comm) })
	returned = true
	return err
}

// interrupted tells whether err follows from a death or a revocation, even if
// fn has dropped the class.
func (a *attempt) interrupted(err error) bool {
	return core.IsLoss(err) || a.base.Scope.Broken() || errors.Is(err, context.Canceled) && core.IsLoss(context.Cause(a.ctx))
}

// judge ends the current attempt on all survivors alike, and prepares the next.
func (r *recovery) judge(ctx context.Context, failure error) (int32, error) {
	a := r.current.Load()
	flags := int32(complete | noError)
	if core.IsLoss(failure) {
		flags = noError
	} else if failure != nil {
		flags = 0
	}
	if flags&complete == 0 {
		a.base.Scope.Revoke() // The others may be waiting for this rank.
	}
	err := objectOf(r.parent).Do(opRun.Plain(), func(b *core.Base) (err error) {
		b.Join()
		if flags, err = native.Agree(b.Handle, flags); core.IsLoss(err) {
			return nil // The flags are still the survivors'.
		}
		return err
	})
	if flags&complete == 0 {
		a.base.Scope.Abandon()
	}
	if err == nil {
		err = r.regroup(ctx)
	}
	if err != nil {
		return 0, err
	}
	if r.current.Load().base.Size < a.base.Size {
		flags &^= complete
	}
	return flags, nil
}

// share gives every survivor the error of the lowest one whose own it is.
func (r *recovery) share(ctx context.Context, failure error) error {
	if core.IsLoss(failure) {
		failure = nil
	}
	for {
		work := r.current.Load().comm
		var agreed error
		err := objectOf(work).Try(opRun.Plain(), func(b *core.Base) (err error) {
			agreed, err = b.Agree(b.Handle, failure)
			return err
		})
		outcome, err := r.judge(ctx, err)
		switch {
		case err != nil:
			return err
		case outcome&complete == 0 && outcome&noError != 0:
		case agreed == nil:
			return core.Label(opRun.Name, work.Name(), core.Refuse(errhandler.ErrProcFailed, "a rank failed, and died before it could say why"))
		default:
			return core.Label(opRun.Name, work.Name(), agreed)
		}
	}
}
