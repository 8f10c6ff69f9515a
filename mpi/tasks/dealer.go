package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/process/wire"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// dealer is rank 0. Its workers go by their ranks in the communicator.
type dealer[In, Out any] struct {
	worker[In, Out]
	options
	inputs   []In
	results  []Result[Out]
	finished []bool
	waiting  queue
	// deaths counts, for each task, the ranks that have died under it.
	deaths map[int]int

	idle []int
	// holds has the task of each worker that is at one.
	holds map[int]int
	// busy has the task of each rank that waits for an overrun to return, or core.NoTask for one of an earlier Map.
	busy map[int]int
	// busyLimit is how long tasks wait while every rank is busy. Zero is no limit.
	busyLimit time.Duration

	log      *taskLog
	progress *progress
	end      ending
}

func newDealer[In, Out any](w worker[In, Out], inputs []In, o options) *dealer[In, Out] {
	d := &dealer[In, Out]{
		worker: w, options: o, inputs: inputs, results: slices.Repeat([]Result[Out]{{Rank: -1}}, len(inputs)), finished: make([]bool, len(inputs)),
		deaths: map[int]int{}, holds: map[int]int{}, busy: map[int]int{}, busyLimit: o.timeout, progress: &progress{total: len(inputs)},
	}
	for rank := 1; rank < w.comm.Size(); rank++ {
		d.idle = append(d.idle, rank)
	}
	return d
}

func (d *dealer[In, Out]) run() (*ending, error) {
	if d.journal != "" {
		d.noteJournal(d.resume())
	} else {
		for task := range d.inputs {
			d.waiting.fresh = append(d.waiting.fresh, task)
		}
	}
	stopShowing := d.progress.show()
	err := d.deal()
	for err == nil && !d.stopped() && !d.waiting.isEmpty() {
		d.workAlone()
	}
	// A failure of the last write must be in the last order.
	if len(d.holds) == 0 {
		d.noteJournal(d.log.sync())
	}
	if err == nil {
		err = d.stopWorkers()
	}
	d.log.close()
	stopShowing()
	d.progress.showFailures()
	for task, finished := range d.finished {
		if !finished {
			d.results[task].Err = cmp.Or(err, d.end.Stop.err(), d.journalFailure())
		}
	}
	return &d.end, err
}

func (d *dealer[In, Out]) noteJournal(err error) {
	if err != nil && d.end.Journal == nil {
		d.end.Journal, d.end.Path = new(wire.FailureOf(err)), d.journal
	}
}

func (d *dealer[In, Out]) journalFailure() error {
	if d.end.Journal == nil {
		return nil
	}
	return d.end.Journal
}

// stopped tells whether the tasks that wait will stay undone.
func (d *dealer[In, Out]) stopped() bool {
	d.end.Stop = max(d.end.Stop, stopOf(d.ctx))
	return d.end.Stop != running || d.end.Journal != nil
}

func (d *dealer[In, Out]) finish(task int, err error) {
	d.results[task].Err, d.finished[task] = err, true
	d.progress.count(task, err)
}

// start notes that a rank of the communicator gets the task, and returns its order. It settles a task whose input cannot travel.
func (d *dealer[In, Out]) start(task, rank int) (o order, started bool) {
	input, err := codec.Encode(d.inputs[task])
	if err != nil {
		d.finish(task, err)
		return o, false
	}
	result := &d.results[task]
	result.Rank, result.Tries = d.comm.ranks[rank], result.Tries+1
	d.log.addStart(task, result.Rank, result.Tries, int(d.comm.members[result.Rank]))
	d.noteJournal(d.log.flush())
	return order{Task: task, Input: input, Timeout: d.timeout, Journalled: d.log != nil}, true
}

// takeBack undoes start, for a task that has not run.
func (d *dealer[In, Out]) takeBack(task int) {
	result := &d.results[task]
	result.Tries--
	if result.Tries == 0 {
		result.Rank = -1
	}
	d.log.add(kindEnded, task)
	d.requeue(task, &d.waiting.again)
}

// deal keeps the workers busy until there is no task or no worker left, or Map is stopped.
func (d *dealer[In, Out]) deal() error {
	var allBusySince time.Time
	return d.collect(d.ctx, func() (more bool, limit time.Time, err error) {
		if err := d.handOut(); err != nil {
			return false, limit, err
		}
		switch {
		case d.end.Stop >= cancelled || d.end.Journal != nil:
			return false, limit, nil
		case len(d.holds) > 0:
			allBusySince = time.Time{}
			return true, limit, nil
		case d.stopped() || d.waiting.isEmpty() || len(d.busy) == 0:
			return false, limit, nil
		case d.busyLimit == 0:
			return true, limit, nil
		case allBusySince.IsZero():
			allBusySince = time.Now()
		case time.Since(allBusySince) >= d.busyLimit:
			d.failWaiting()
			return false, limit, nil
		}
		return true, allBusySince.Add(d.busyLimit), nil
	})
}

func (d *dealer[In, Out]) handOut() error {
	for !d.stopped() && len(d.idle) > 0 {
		task, found := d.waiting.take(len(d.holds) > 0)
		if !found {
			break
		}
		rank := d.idle[0]
		o, started := d.start(task, rank)
		if !started {
			continue
		}
		d.idle = d.idle[1:]
		switch err := comm.SendValue(d.comm.Comm, o, rank, 0); {
		case errors.Is(err, errhandler.ErrProcFailed):
			d.takeBack(task)
		case err != nil:
			return err
		default:
			d.holds[rank] = task
		}
	}
	return nil
}

// failWaiting settles the tasks for which no rank has fallen free.
func (d *dealer[In, Out]) failWaiting() {
	err := core.Refuse(errhandler.ErrBusy, "no rank was free for %v, since each is still running a task that has outlasted its context", d.busyLimit)
	for task, found := d.waiting.take(false); found; task, found = d.waiting.take(false) {
		d.finish(task, err)
	}
}

// collect takes replies and the news of deaths, for as long as step says that
// there are more. If step gives a limit, it is called again at that time at the latest.
func (d *dealer[In, Out]) collect(parent context.Context, step func() (more bool, limit time.Time, err error)) error {
	var ctx context.Context
	for interrupted := true; ; {
		if interrupted {
			ctx = d.comm.listen(parent)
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
	task, held := d.holds[rank]
	_, busy := d.busy[rank]
	switch {
	case r.Outcome == stillRunning:
		d.end.Stop = max(d.end.Stop, r.Stop)
		return false, nil
	case held:
		delete(d.holds, rank)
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

// accept takes the reply of a rank of the communicator.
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

// endOverrun leaves the rank's task running in the journal unless it is over, since it may yet kill the rank.
func (d *dealer[In, Out]) endOverrun(rank int, isOver bool) {
	if task, busy := d.busy[rank]; busy && isOver && task != core.NoTask {
		d.log.add(kindEnded, task)
	}
	delete(d.busy, rank)
}

// workAlone does a task here, since no worker is left.
func (d *dealer[In, Out]) workAlone() {
	task, _ := d.waiting.take(false)
	if d.deaths[task] > 0 && d.comm.Size() > 1 { // It may have killed its worker, and this rank must live.
		d.giveUp(task)
		return
	}
	o, started := d.start(task, 0)
	if !started {
		return
	}
	r := d.perform(o, func() bool { return false })
	d.accept(task, 0, r)
	defer func() { d.endOverrun(0, firstOverrun() == nil) }()
	if r.Busy == nil || d.waiting.isEmpty() {
		return
	}
	d.noteJournal(d.log.flush())
	began := time.Now()
	awaitOverruns(d.ctx, d.busyLimit > 0, func() bool { return d.busyLimit > 0 && time.Since(began) >= d.busyLimit })
	if firstOverrun() != nil && !d.stopped() {
		d.failWaiting()
	}
}

// stopWorkers gives the last order, and takes the replies that are still due.
func (d *dealer[In, Out]) stopWorkers() error {
	if !slices.Contains(d.finished, false) {
		d.end.Stop = running // It has come too late to matter.
	}
	told := d.end
	defer func() { d.end = told }() // All ranks return the same.
	last, err := codec.Encode(order{End: &told})
	if err != nil {
		return err
	}
	// A worker may be sending its reply just now, so these must not wait.
	var sends []*comm.Request
	for rank := 1; rank < d.comm.Size(); rank++ {
		switch send, err := comm.Isend(d.comm.Comm, last, rank, 0); {
		case err == nil:
			sends = append(sends, send)
		case !errors.Is(err, errhandler.ErrProcFailed):
			return err
		}
	}
	err = d.collect(context.Background(), func() (bool, time.Time, error) { return len(d.holds)+len(d.busy) > 0, time.Time{}, nil })
	for _, send := range sends {
		if _, failure := send.Wait(context.Background()); !errors.Is(failure, errhandler.ErrProcFailed) {
			err = cmp.Or(err, failure)
		}
	}
	return err
}
