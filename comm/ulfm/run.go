package ulfm

import (
	"cmp"
	"context"
	"errors"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/ulfmscope"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// maxRetries is how often Run starts its function again before every rank returns ErrProcFailed.
const maxRetries = 16

var (
	opRun = call.Define("ulfm.Run", call.Collective)
	// opRunFailed is opRun on a rank whose function has left the others behind.
	opRunFailed = call.Define("ulfm.Run", call.Closes)
)

// Run calls fn on a communicator of the live ranks of c. If a rank dies, Run
// interrupts fn on the others, and calls it again on the survivors, so fn should
// start from a checkpoint. A panic in fn counts as that rank's death. After 16
// such restarts, a further death is ErrProcFailed on every rank. A [Revoke] in fn
// starts it again too, and the error is ErrRevoked if all restarts were such.
//
// Inside fn, a death cancels the context, and makes calls on the communicator
// and on those made from it return ErrProcFailed or ErrRevoked, whatever c's
// handler; fn should then return. Other failures go to c's handler. Any other
// error from fn is not retried: every rank returns it, as from [comm.Comm.Agree].
// Requests that an interrupted fn has left write nothing more once it is called again, or Run returns.
// Collective; MPIX_Comm_revoke, MPIX_Comm_agree and MPIX_Comm_shrink.
func Run(ctx context.Context, c *comm.Comm, fn func(context.Context, *comm.Comm) error) error {
	return Config{}.Run(ctx, c, fn)
}

// Config is the options of [Run]. It must be the same on all ranks.
type Config struct {
	// Spares is how many of the last ranks stand by. They do not call the function,
	// and use no core, until one takes a dead rank's number. Once none is left, the communicator shrinks.
	Spares int
}

// Run is [Run] with the options. Each spare allows one more restart. A spare that is
// never needed returns what the others return. Collective; also MPI_Comm_split.
func (config Config) Run(ctx context.Context, c *comm.Comm, fn func(context.Context, *comm.Comm) error) error {
	if ctx == nil || fn == nil {
		return core.ObjectOf(c).Fail(opRun.Name, core.Refuse(errhandler.ErrArg, "the context or the function is nil"))
	}
	if err := core.ObjectOf(c).Do(opRun.Plain(), config.check); err != nil {
		return err
	}
	members := core.ObjectOf(c).Base().Members
	workers := members[:len(members)-config.Spares]
	if !Available() {
		return runOnce(ctx, c, workers, fn)
	}
	r := &recovery{parent: c, handler: c.Errhandler(), alive: len(members), workers: workers, announcedWorkers: workers}
	defer event.BeginRecovery(members, r.onDeath).End()
	defer r.close()

	err := r.regroup(ctx)
	for retries := 0; err == nil; retries++ {
		event.Forgive(r.dead()...)
		r.announce()
		a := r.current.Load()
		failure := a.run(fn)
		core.HandleReturn(failure, traceback.Stack(), opRun.Name)
		if a.interrupted(failure) {
			failure = errhandler.ErrRevoked
		}
		var outcome int32
		outcome, err = r.endAttempt(ctx, failure)
		switch {
		case err != nil:
		case outcome&noError == 0:
			err = r.shareFailure(ctx, failure)
			if !core.IsLoss(err) {
				event.Forgive(r.dead()...) // The survivors have a failure of their own to act on.
			}
			return err
		case outcome&complete != 0:
			event.Forgive(r.dead()...) // They were spares.
			return nil
		case retries == maxRetries+config.Spares && len(r.dead()) == 0:
			return core.CallError(opRun.Name, c.Name(), core.Refuse(errhandler.ErrRevoked,
				"the function was interrupted %d times, and no rank has died; to end it on all ranks, return an error and do not call Revoke", retries+1))
		case retries == maxRetries+config.Spares:
			return core.CallError(opRun.Name, c.Name(), core.Refuse(errhandler.ErrProcFailed, "the function was interrupted %d times", retries+1))
		}
	}
	return err
}

// check refuses a number of spares that is out of range, or not the same on all ranks. It is collective.
func (config Config) check(b *core.Base) (err error) {
	if err := b.RefuseForeign(); err != nil {
		return err
	}
	if config.Spares < 0 || config.Spares >= b.Size {
		err = core.Refuse(errhandler.ErrArg, "%d spares are outside 0..%d", config.Spares, b.Size-1)
	}
	if !Available() {
		if err := b.Announce(&audit.Signature{Op: opRun}); err != nil {
			return err
		}
		return b.CompareArguments(err, "the number of spares", config.Spares)
	}
	// Only an agreement works among dead ranks. It gives the bits that all have set.
	const bits, mask = 15, 1<<15 - 1
	mine := int32(config.Spares&mask | ^config.Spares&mask<<bits)
	b.Join()
	common, failure := native.Agree(b.Handle, mine)
	b.CompareOwnSoFar() // A death in the function would leave the counts of earlier v forms open.
	switch {
	case failure != nil && !core.IsLoss(failure):
		return failure
	case err == nil && (common|common>>bits)&mask != mask:
		return core.Refuse(errhandler.ErrNotSame, "the ranks differ in the number of spares")
	}
	return err
}

// runOnce is Run without ULFM. It cannot interrupt the other ranks, so it ends the job if they wait for one that has failed.
func runOnce(ctx context.Context, c *comm.Comm, workers []int32, fn func(context.Context, *comm.Comm) error) error {
	all, err := c.Dup()
	if err != nil {
		return err
	}
	t := team{all: all, base: core.ObjectOf(all).Base(), workers: workers}
	t.base.SetScope(&ulfmscope.Scope{})
	if err := all.SetName(c.Name()); err != nil {
		return err
	}
	failure := t.run(func(work *comm.Comm) error { return fn(ctx, work) })
	core.HandleReturn(failure, traceback.Stack(), opRun.Name)
	allHaveCome, agreed := agreeOrAbort(c, failure)
	if agreed != nil {
		if allHaveCome {
			_ = t.awaitDone(opCollect) // A rank that has failed has left their messages, which must not outlive the communicator.
		}
		abandon(t.base.Scope)
	} else {
		t.base.Scope.Completed.Store(true)
	}
	for _, own := range t.unfreed() {
		agreed = cmp.Or(agreed, own.Free())
	}
	return agreed
}

func agreeOrAbort(c *comm.Comm, failure error) (allHaveCome bool, _ error) {
	var agreed error
	agree := func(b *core.Base) (err error) {
		err = b.Announce(&audit.Signature{Op: opRun})
		if err == nil {
			agreed, err = b.Agree(b.Handle, failure)
		}
		return err
	}
	var err error
	if failure == nil {
		err = core.ObjectOf(c).Try(opRun.Plain(), agree)
	} else {
		err = core.ObjectOf(c).TryOrGiveUp(opRunFailed.Plain(), true, agree)
	}
	if failure != nil && (errors.Is(err, core.ErrAborting) || errors.Is(err, core.ErrOthersLate)) {
		core.AbortWith(exit.Error, failure, traceback.Stack(), "ulfm.Run, whose other ranks have not returned,")
	}
	switch {
	case err != nil:
		return false, core.ObjectOf(c).Fail(opRun.Name, err)
	case agreed != nil:
		return true, core.CallError(opRun.Name, c.Name(), agreed)
	}
	return true, nil
}
