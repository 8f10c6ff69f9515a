package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// collect takes replies and the news of deaths, for as long as step says that
// there are more. If step gives a limit, it is called again at that time at the latest.
func (d *dealer[In, Out]) collect(parent context.Context, step func() (more bool, limit time.Time, err error)) error {
	var ctx context.Context
	for interrupted := true; ; {
		if interrupted {
			ctx = d.comm.untilNextDeath(parent)
			if err := d.noteDeaths(); err != nil {
				return err
			}
		}
		more, limit, err := step()
		d.noteJournal(d.log.flush())
		if !more {
			return err
		}
		interrupted, err = d.receive(ctx, limit)
		if err != nil {
			return err
		}
	}
}

// receive takes one reply, unless a death, the limit or the end of ctx interrupts it.
func (d *dealer[In, Out]) receive(ctx context.Context, limit time.Time) (interrupted bool, err error) {
	if !limit.IsZero() {
		var release context.CancelFunc
		ctx, release = context.WithDeadline(ctx, limit)
		defer release()
	}
	r, status, err := comm.RecvValue[reply](ctx, d.comm.Comm, comm.AnySource, 0)
	switch {
	case errors.Is(err, errhandler.ErrValueTooLarge):
		r = failed(fmt.Errorf("the result: %w", err))
	case errors.Is(err, errhandler.ErrProcFailed), errors.Is(err, errhandler.ErrProcFailedPending), err != nil && errors.Is(err, ctx.Err()):
		return true, nil
	case err != nil:
		return false, err
	}
	rank := status.Source
	task, held := d.assigned[rank]
	_, busy := d.busy[rank]
	switch {
	case r.Outcome == stillRunning:
		d.end.Stop = max(d.end.Stop, r.Stop)
		return false, nil
	case held:
		delete(d.assigned, rank)
		d.accept(task, rank, r)
	case busy:
		d.endOverrun(rank, r.Busy == nil)
	default:
		return false, nil // The rank has died since it sent this.
	}
	if r.Busy == nil {
		d.idle = append(d.idle, rank)
	}
	d.end.Stop = max(d.end.Stop, r.Stop)
	return false, nil
}

// accept records a rank's reply as the result of its task, or queues the task again if it has not run.
func (d *dealer[In, Out]) accept(task, rank int, r reply) {
	if r.Busy != nil {
		d.beginOverrun(*r.Busy, rank, r.Outcome == notStarted)
	}
	result := &d.results[task]
	switch {
	case r.Outcome == notStarted:
		d.takeBack(task)
		return
	case r.Outcome == undone:
	case r.Outcome == timedOut:
		d.finish(task, fmt.Errorf("the task has run for its %v: %w", d.timeout, context.DeadlineExceeded))
	case r.Failure != nil:
		d.finish(task, r.Failure)
	default:
		var err error
		result.Value, err = codec.Decode[Out](r.Value)
		d.finish(task, err)
		if err == nil {
			d.log.addResult(task, result.Rank, result.Tries, r.Value)
			return
		}
	}
	if r.Busy == nil {
		d.log.add(kindEnded, task)
	}
}

func (d *dealer[In, Out]) beginOverrun(o overrun, rank int, ofEarlierMap bool) {
	whose := ""
	d.busy[rank] = o.Task
	if ofEarlierMap {
		whose, d.busy[rank] = " of an earlier Map", core.NoTask
	}
	d.busyLimit = cmp.Or(d.busyLimit, o.Timeout)
	d.progress.warnOfTask("task %d%s is still running after its context has ended, so rank %d takes no other until it returns", o.Task, whose, d.comm.ranks[rank])
}

// endOverrun stops waiting for a busy rank. Unless the task is over, the journal keeps it as running, since it may yet kill the rank.
func (d *dealer[In, Out]) endOverrun(rank int, isOver bool) {
	task, busy := d.busy[rank]
	if busy && isOver && task != core.NoTask {
		d.log.add(kindEnded, task)
	}
	delete(d.busy, rank)
}
