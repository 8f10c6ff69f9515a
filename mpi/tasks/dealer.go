package tasks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/process/wire"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// dealer is the state of rank 0, which hands the tasks out. It knows its workers by their ranks in the mapComm.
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
	// assigned has the task of each worker that is running one.
	assigned map[int]int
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
		deaths: map[int]int{}, assigned: map[int]int{}, busy: map[int]int{}, busyLimit: o.timeout, progress: &progress{total: len(inputs)},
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
	if len(d.assigned) == 0 {
		d.noteJournal(d.log.sync())
	}
	if err == nil {
		err = d.stopWorkers()
	}
	d.log.close()
	stopShowing()
	d.progress.showFailures()
	reason := cmp.Or(err, d.end.Stop.err())
	if reason == nil && d.end.Journal != nil {
		reason = d.end.Journal
	}
	for task, finished := range d.finished {
		if !finished {
			d.results[task].Err = reason
		}
	}
	return &d.end, err
}

func (d *dealer[In, Out]) noteJournal(err error) {
	if err != nil && d.end.Journal == nil {
		d.end.Journal, d.end.Path = new(wire.FailureOf(err)), d.journal
	}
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

// start notes that a rank of the communicator gets the task, and returns its order. If the input cannot be encoded, that is the task's result.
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
		case len(d.assigned) > 0:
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
		task, found := d.waiting.take(len(d.assigned) > 0)
		if !found {
			break
		}
		rank := d.idle[0]
		o, started := d.start(task, rank)
		if !started {
			continue
		}
		d.idle = d.idle[1:]
		err := comm.SendValue(d.comm.Comm, o, rank, 0)
		switch {
		case errors.Is(err, errhandler.ErrProcFailed):
			d.takeBack(task)
		case err != nil:
			return err
		default:
			d.assigned[rank] = task
		}
	}
	return nil
}

// failWaiting gives ErrBusy to the tasks for which no rank has fallen free.
func (d *dealer[In, Out]) failWaiting() {
	err := core.Refuse(errhandler.ErrBusy, "no rank was free for %v, since each is still running a task that has outlasted its context", d.busyLimit)
	for task, found := d.waiting.take(false); found; task, found = d.waiting.take(false) {
		d.finish(task, err)
	}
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
		send, err := comm.Isend(d.comm.Comm, last, rank, 0)
		switch {
		case err == nil:
			sends = append(sends, send)
		case !errors.Is(err, errhandler.ErrProcFailed):
			return err
		}
	}
	err = d.collect(context.Background(), func() (bool, time.Time, error) { return len(d.assigned)+len(d.busy) > 0, time.Time{}, nil })
	for _, send := range sends {
		_, failure := send.Wait(context.Background())
		if !errors.Is(failure, errhandler.ErrProcFailed) {
			err = cmp.Or(err, failure)
		}
	}
	return err
}
