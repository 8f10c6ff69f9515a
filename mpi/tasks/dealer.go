package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/codec"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/event"
	"github.com/mpiguard/mpiguard/internal/wire"
)

// dealer is rank 0. Its workers go by their ranks in the line.
type dealer[In, Out any] struct {
	worker[In, Out]
	options
	inputs   []In
	results  []Result[Out]
	finished []bool
	// next is the first task that has not been looked at, and again those whose workers have died.
	next  int
	again []int
	idle  []int
	// holds has the task of each worker that is at one.
	holds    map[int]int
	dead     map[int]bool
	log      *journal
	progress *progress
	end      ending
}

func newDealer[In, Out any](w worker[In, Out], inputs []In, o options) *dealer[In, Out] {
	d := &dealer[In, Out]{
		worker: w, options: o, inputs: inputs, results: slices.Repeat([]Result[Out]{{Rank: -1}}, len(inputs)),
		finished: make([]bool, len(inputs)), holds: map[int]int{}, dead: map[int]bool{}, progress: &progress{total: len(inputs)},
	}
	for rank := 1; rank < w.line.Size(); rank++ {
		d.idle = append(d.idle, rank)
	}
	return d
}

func (d *dealer[In, Out]) run() (*ending, error) {
	if d.journal != "" {
		var err error
		d.log, err = openJournal(d.journal, digestOf(d.inputs), len(d.inputs), d.restore)
		d.noteJournal(err)
	}
	defer d.progress.show()()
	err := d.deal()
	for err == nil && !d.stopped() && d.workAlone() {
	}
	// A failure of the last write must be in the last order.
	if len(d.holds) == 0 {
		d.noteJournal(d.log.sync())
	}
	if err == nil {
		err = d.recall()
	}
	d.log.close()
	for task, finished := range d.finished {
		if !finished {
			d.results[task].Err = cmp.Or(err, d.end.Stop.err(), d.journalFailure())
		}
	}
	return &d.end, err
}

func (d *dealer[In, Out]) restore(e entry, value []byte) (err error) {
	r := Result[Out]{Rank: int(e.Rank), Tries: int(e.Tries)}
	if r.Value, err = decode[Out](value); err == nil && !d.finished[e.Task] {
		d.results[e.Task], d.finished[e.Task] = r, true
		d.progress.restored++
	}
	return err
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

// stopped tells whether the tasks that are left will stay undone.
func (d *dealer[In, Out]) stopped() bool {
	d.end.Stop = cmp.Or(d.end.Stop, stopOf(d.ctx))
	return d.end.Stop != running || d.end.Journal != nil
}

// take returns the next task and its order. It settles those whose inputs cannot travel.
func (d *dealer[In, Out]) take() (task int, o order, found bool) {
	for len(d.again) > 0 || d.next < len(d.inputs) {
		if len(d.again) > 0 {
			task, d.again = d.again[0], d.again[1:]
		} else if task, d.next = d.next, d.next+1; d.finished[task] {
			continue
		}
		input, err := encode(d.inputs[task])
		if err == nil {
			return task, order{Input: input, Timeout: d.timeout}, true
		}
		d.finish(task, err)
	}
	return 0, o, false
}

func (d *dealer[In, Out]) finish(task int, err error) {
	d.results[task].Err, d.finished[task] = err, true
	d.progress.count(err)
}

// deal keeps the workers busy until there is no task or no worker left, or Map is stopped.
func (d *dealer[In, Out]) deal() error {
	return d.collect(d.ctx, func() (more bool, err error) {
		for len(d.idle) > 0 && !d.stopped() {
			task, o, found := d.take()
			if !found {
				break
			}
			rank := d.idle[0]
			d.idle = d.idle[1:]
			switch err := comm.SendValue(d.line.Comm, o, rank, 0); {
			case errors.Is(err, errhandler.ErrProcFailed):
				d.again = append(d.again, task) // The worker never had it.
			case err != nil:
				return false, err
			default:
				d.holds[rank], d.results[task].Rank = task, d.line.ranks[rank]
				d.results[task].Tries++
			}
		}
		return len(d.holds) > 0 && !d.stopped(), nil
	})
}

// collect takes replies and the news of deaths, for as long as step says that there are more.
func (d *dealer[In, Out]) collect(parent context.Context, step func() (more bool, err error)) error {
	var ctx context.Context
	for interrupted := true; ; {
		if interrupted {
			ctx = d.line.listen(parent)
			if err := d.noteDeaths(); err != nil {
				return err
			}
		}
		if more, err := step(); !more {
			return err
		}
		r, status, err := comm.RecvValue[reply](ctx, d.line.Comm, comm.AnySource, 0)
		switch interrupted = false; {
		case errors.Is(err, errhandler.ErrValueTooLarge):
			r = failed(fmt.Errorf("the result: %w", err))
		case errors.Is(err, errhandler.ErrProcFailed), errors.Is(err, errhandler.ErrProcFailedPending), err != nil && errors.Is(err, ctx.Err()):
			interrupted = true
			continue
		case err != nil:
			return err
		}
		if task, held := d.holds[status.Source]; held {
			delete(d.holds, status.Source)
			d.idle = append(d.idle, status.Source)
			d.accept(task, r)
		}
	}
}

func (d *dealer[In, Out]) noteDeaths() error {
	if !ulfm.Available() {
		return nil
	}
	dead, err := ulfm.Failed(d.line.Comm)
	for _, rank := range dead {
		d.dead[rank] = true
		event.Forgive(int(d.line.members[d.line.ranks[rank]]))
		task, held := d.holds[rank]
		if delete(d.holds, rank); held && d.results[task].Tries > d.retries {
			d.giveUp(task)
		} else if held {
			d.again = append(d.again, task)
		}
	}
	d.idle = slices.DeleteFunc(d.idle, func(rank int) bool { return d.dead[rank] })
	return err
}

func (d *dealer[In, Out]) giveUp(task int) {
	d.finish(task, core.Refuse(errhandler.ErrProcFailed, "each of the %d that were given the task", d.results[task].Tries))
}

func (d *dealer[In, Out]) accept(task int, r reply) {
	result := &d.results[task]
	switch d.end.Stop = cmp.Or(d.end.Stop, r.Stop); {
	case r.Undone:
	case r.TimedOut:
		d.finish(task, fmt.Errorf("the task has run for its %v: %w", d.timeout, context.DeadlineExceeded))
	case r.Failure != nil:
		d.finish(task, r.Failure)
	default:
		var err error
		if result.Value, err = decode[Out](r.Value); err == nil && d.end.Journal == nil {
			d.noteJournal(d.log.add(entry{Task: uint64(task), Rank: uint32(result.Rank), Tries: uint32(result.Tries)}, r.Value))
		}
		d.finish(task, err)
	}
}

// workAlone does a task here, since no worker is left. It tells whether there was one.
func (d *dealer[In, Out]) workAlone() bool {
	task, o, found := d.take()
	switch {
	case !found:
	case d.results[task].Tries > 0: // It may have killed its worker, and this rank must live.
		d.giveUp(task)
	default:
		d.results[task].Rank, d.results[task].Tries = 0, 1
		d.accept(task, d.perform(o, func() bool { return false }))
	}
	return found
}

// recall gives the last order, and takes the replies that are still due.
func (d *dealer[In, Out]) recall() error {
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
	for rank := 1; rank < d.line.Size(); rank++ {
		switch send, err := comm.Isend(d.line.Comm, last, rank, 0); {
		case err == nil:
			sends = append(sends, send)
		case !errors.Is(err, errhandler.ErrProcFailed):
			return err
		}
	}
	err = d.collect(context.Background(), func() (bool, error) { return len(d.holds) > 0, nil })
	for _, send := range sends {
		if _, failure := send.Wait(context.Background()); !errors.Is(failure, errhandler.ErrProcFailed) {
			err = cmp.Or(err, failure)
		}
	}
	return err
}
