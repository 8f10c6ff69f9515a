package ulfm

import (
	"cmp"
	"context"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/event"
)

// maxRetries is how often Run starts its function again before every rank returns ErrProcFailed.
const maxRetries = 16

// lonePatience is how long, without ULFM, a rank that has failed waits for the others.
const lonePatience = 5 * time.Second

var opRun = call.Define("ulfm.Run", call.Collective)

// Run calls fn on a communicator of the live ranks of c. If a rank dies, Run
// interrupts fn on the others, and calls it again on the survivors, so fn should
// start from a checkpoint. A panic in fn counts as that rank's death. After 16
// such restarts, a further death is ErrProcFailed on every rank.
//
// Inside fn, a death cancels the context, and makes calls on the communicator
// and on those made from it return ErrProcFailed or ErrRevoked, whatever c's
// handler; fn should then return. Other failures go to c's handler. Any other
// error from fn is not retried: every rank returns it, as from [comm.Comm.Agree].
// Collective; MPIX_Comm_revoke, MPIX_Comm_agree and MPIX_Comm_shrink.
func Run(ctx context.Context, c *comm.Comm, fn func(context.Context, *comm.Comm) error) error {
	if ctx == nil || fn == nil {
		return objectOf(c).Fail(opRun.Name, core.Refuse(errhandler.ErrArg, "the context or the function is nil"))
	}
	if !Available() {
		return runOnce(ctx, c, fn)
	}
	r := &recovery{parent: c, handler: survivable(c.Errhandler())}
	shelter := event.NewShelter(r.died)
	defer func() { shelter.Leave(r.dead()) }()
	defer r.close()

	err := r.regroup(ctx)
	for retries := 0; err == nil; retries++ {
		a := r.current.Load()
		failure := a.run(fn)
		if a.interrupted(failure) {
			failure = errhandler.ErrRevoked
		}
		var outcome int32
		switch outcome, err = r.judge(ctx, failure); {
		case err != nil:
		case outcome&noError == 0:
			return r.share(ctx, failure)
		case outcome&complete != 0:
			return nil
		case retries == maxRetries:
			return core.Label(opRun.Name, c.Name(), core.Refuse(errhandler.ErrProcFailed, "the function was interrupted %d times", retries+1))
		}
	}
	return err
}

// survivable passes on to h all but a death.
func survivable(h *errhandler.Handler) *errhandler.Handler {
	if h == errhandler.Return || h == errhandler.Throw {
		return h
	}
	wrapper := errhandler.New(h.Name(), func(c *comm.Comm, failure *errhandler.Error) {
		var slot errhandler.Slot[*comm.Comm]
		if !core.IsLoss(failure) && slot.Set(h) == nil {
			defer slot.Release()
			_ = slot.Raise(c, failure)
		}
	})
	_ = wrapper.Free() // It lives on where it is attached.
	return wrapper
}

// runOnce cannot interrupt the other ranks, so it ends the job if they wait for one that has failed.
func runOnce(ctx context.Context, c *comm.Comm, fn func(context.Context, *comm.Comm) error) error {
	work, err := c.Dup()
	if err != nil {
		return err
	}
	objectOf(work).Base().Scope = &core.Scope{}
	if err := work.SetName(c.Name()); err != nil {
		return err
	}
	failure := errhandler.Try(func() error { return fn(ctx, work) })
	if failure != nil {
		report := abort.Report(failure.Error(), abort.Stack())
		defer time.AfterFunc(lonePatience, func() { abort.Job(abort.StatusError, report, "ulfm.Run, whose other ranks have not returned,") }).Stop()
	}
	agreed := c.Agree(failure)
	if objectOf(work).Base().Freed() {
		return agreed
	}
	if agreed != nil {
		objectOf(work).Base().Scope.Abandon()
	}
	return cmp.Or(agreed, work.Free())
}
