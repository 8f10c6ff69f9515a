package ulfm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/ulfmscope"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// recovery is one call of Run.
type recovery struct {
	parent  *comm.Comm
	handler *errhandler.Handler
	current atomic.Pointer[attempt]
	// alive counts the latest attempt's ranks.
	alive int
	// workers are the latest attempt's, and announcedWorkers those at the last announcement.
	workers, announcedWorkers []int32
	// announced counts the deaths that a line has told of.
	announced int
}

// attempt is one call of the user's function.
type attempt struct {
	team
	ctx    context.Context
	cancel context.CancelCauseFunc
	// foreignLosses is interpose.Losses at its start.
	foreignLosses int
}

// The flags that the ranks agree on after an attempt.
const (
	complete = 1 << iota // fn succeeded, and no rank died
	noError              // fn had no error of its own
)

// onDeath interrupts the current attempt if the dead rank was one of its workers.
func (r *recovery) onDeath(e event.Event) {
	a := r.current.Load()
	switch {
	case a == nil:
	case slices.Contains(a.workers, int32(e.Source)):
		a.interrupt(e.Err)
	case slices.Contains(a.base.Members, int32(e.Source)):
		event.Forgive(e.Source) // Nobody needs a spare that is no worker.
	}
}

// regroup replaces the current attempt with one on the ranks that are still alive.
func (r *recovery) regroup(ctx context.Context) error {
	next := &attempt{foreignLosses: interpose.Losses()}
	err := core.ObjectOf(r.parent).Do(opRun.Plain(), func(b *core.Base) (err error) {
		next.all, err = shrink(b, &ulfmscope.Scope{}, r.handler, b.Name())
		return err
	})
	if err != nil {
		return err
	}
	next.base = core.ObjectOf(next.all).Base()
	if next.base.Size < r.alive {
		r.alive, r.workers = next.base.Size, replaceDead(r.workers, next.base.Members)
	}
	next.workers = r.workers
	next.ctx, next.cancel = context.WithCancelCause(ctx)
	r.close()
	r.current.Store(next)
	return nil
}

// close cancels the current attempt's context, and frees its communicators.
func (r *recovery) close() {
	a := r.current.Load()
	if a != nil {
		a.cancel(nil)
		for _, own := range a.unfreed() {
			if own.SetErrhandler(errhandler.Return) == nil {
				_ = own.Free() // A goroutine of fn may still be in a call on it.
			}
		}
		_ = core.UseMPI(func() error { core.ReleaseKept(a.base.Scope); return nil })
	}
}

// dead lists the world ranks that the recovery has left behind.
func (r *recovery) dead() []int {
	return group.Missing(core.ObjectOf(r.parent).Base().Members, r.current.Load().base.Members)
}

// announce has the first survivor print one line for each recovery.
func (r *recovery) announce() {
	b, dead := r.current.Load().base, r.dead()
	if len(dead) > r.announced && b.Rank == 0 {
		text := fmt.Sprintf("ulfm.Run has recovered, and goes on with %d ranks and without %v", len(r.workers), hang.RanksOf(dead...))
		wasWorker := setOf(r.announcedWorkers)
		for workerRank, rank := range r.workers {
			if !wasWorker[rank] {
				text += fmt.Sprintf(", and with the spare %d as rank %d", rank, workerRank)
			}
		}
		fmt.Fprint(os.Stderr, report.Format(text+", at "+report.Now(), nil))
	}
	r.announced, r.announcedWorkers = len(dead), r.workers
}

// run calls fn, and turns a panic or a Goexit in it into this rank's death.
func (a *attempt) run(fn func(context.Context, *comm.Comm) error) error {
	returned := false
	defer func() {
		if returned {
			return
		}
		if value := recover(); value != nil {
			event.Crash(exit.Panic, report.Panic("", value), opRun.Name)
		}
		event.Crash(exit.Error, report.Format("runtime.Goexit ended the function early", traceback.Stack()), opRun.Name)
	}()
	defer a.spreadRevocation()()
	err := a.team.run(func(work *comm.Comm) error { return fn(a.ctx, work) })
	returned = true
	return err
}

func (a *attempt) interrupt(cause error) {
	a.base.Scope.Cancelled.Store(true)
	a.cancel(cause)
	revokeAll(a.base.Scope)
}

// revocationPoll is how often an attempt looks for a revocation in its first second.
const revocationPoll = 20 * time.Millisecond

// spreadRevocation passes a revocation of the attempt's communicator on to all that
// was made from it. The rank that revoked it may have freed its own handles on those.
func (a *attempt) spreadRevocation() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		peer.Repeat(ctx, revocationPoll, peer.SlowBeat, func() bool {
			work := a.work.Load()
			if isRevoked(a.base) || work != nil && isRevoked(core.ObjectOf(work).Base()) {
				a.interrupt(errhandler.ErrRevoked)
			}
			return false
		})
	})
	return func() { cancel(); watching.Wait() }
}

// interrupted tells whether err follows from a death or a revocation, even if
// fn has dropped the class.
func (a *attempt) interrupted(err error) bool {
	// A library has errors of its own, and may only have choked on the data of a call that was cut short.
	if interpose.Losses() != a.foreignLosses || err != nil && interpose.Used() && a.base.Lost() {
		return true
	}
	return core.IsLoss(err) || a.base.Scope.Broken.Load() || errors.Is(err, context.Canceled) && core.IsLoss(context.Cause(a.ctx))
}

// endAttempt ends the current attempt on all survivors alike, and prepares the next.
func (r *recovery) endAttempt(ctx context.Context, failure error) (int32, error) {
	a := r.current.Load()
	flags := int32(complete | noError)
	if core.IsLoss(failure) {
		flags = noError
	} else if failure != nil {
		flags = 0
	}
	if flags&complete == 0 {
		revokeAll(a.base.Scope) // The others may be waiting for this rank.
	}
	err := core.ObjectOf(r.parent).Do(opRun.Plain(), func(b *core.Base) (err error) {
		b.Join()
		flags, err = native.Agree(b.Handle, flags)
		if core.IsLoss(err) {
			return nil // The flags are still the survivors'.
		}
		return err
	})
	if flags&complete == 0 {
		abandon(a.base.Scope)
		revokeAll(a.base.Scope) // This rank's own function may have succeeded.
		withdrawRequests(a.base.Scope)
	}
	if err == nil {
		err = r.regroup(ctx)
	}
	if err != nil {
		return 0, err
	}
	if !sameRanks(r.workers, a.workers) {
		flags &^= complete
	}
	a.base.Scope.Completed.Store(flags&complete != 0)
	a.base.Scope.Abandoned.Store(flags&complete == 0)
	return flags, nil
}

// shareFailure gives every survivor the error of the lowest rank whose function has failed by itself. It tries again if a rank dies meanwhile.
func (r *recovery) shareFailure(ctx context.Context, failure error) error {
	if core.IsLoss(failure) {
		failure = nil
	}
	for {
		work := r.current.Load().all
		var agreed error
		err := core.ObjectOf(work).Try(opRun.Plain(), func(b *core.Base) (err error) {
			agreed, err = b.Agree(b.Handle, failure)
			return err
		})
		outcome, err := r.endAttempt(ctx, err)
		switch {
		case err != nil:
			return err
		case outcome&complete == 0 && outcome&noError != 0:
		case agreed == nil:
			return core.CallError(opRun.Name, work.Name(), core.Refuse(errhandler.ErrProcFailed, "a rank failed, and died before it could say why"))
		default:
			return core.CallError(opRun.Name, work.Name(), agreed)
		}
	}
}
