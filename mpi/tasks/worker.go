package tasks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

const (
	// pollInterval is how often a rank that is at a task looks for the last order.
	pollInterval = 20 * time.Millisecond
	// grace is how long a task gets to return once its context has ended.
	grace = 100 * time.Millisecond
)

type worker[In, Out any] struct {
	ctx  context.Context
	fn   func(context.Context, In) (Out, error)
	comm *mapComm
}

// serve runs the tasks that rank 0 sends, until the last order.
func (w worker[In, Out]) serve() (*ending, error) {
	mustStop := func() bool {
		_, there, err := comm.Iprobe[byte](w.comm.Comm, 0, 0)
		return there || err != nil
	}
	for {
		// Even once ctx has ended, it is rank 0 that says when Map is over.
		o, _, err := comm.RecvValue[order](context.Background(), w.comm.Comm, 0, 0)
		var r reply
		switch {
		case errors.Is(err, errhandler.ErrValueTooLarge):
			r = failed(fmt.Errorf("the input: %w", err))
		case err != nil || o.End != nil:
			return o.End, err
		default:
			r = w.perform(o, w.newStopCheck(mustStop))
		}
		err = comm.SendValue(w.comm.Comm, r, 0, 0)
		if err == nil && r.Busy != nil {
			awaitOverruns(w.ctx, o.Timeout > 0, mustStop)
			if firstOverrun() == nil {
				r.Busy = nil
			}
			err = comm.SendValue(w.comm.Comm, reply{Outcome: notStarted, Stop: stopOf(w.ctx), Busy: r.Busy}, 0, 0)
		}
		if err != nil {
			return nil, err
		}
	}
}

// newStopCheck returns the mustStop for one task. That also tells rank 0 of a WindDown that only this rank has had.
func (w worker[In, Out]) newStopCheck(mustStop func() bool) func() bool {
	told := false
	return func() bool {
		if !told && stopOf(w.ctx) == windingDown {
			told = true
			_ = comm.SendValue(w.comm.Comm, reply{Outcome: stillRunning, Stop: windingDown}, 0, 0) // The task's reply meets any failure too.
		}
		return mustStop()
	}
}

// perform runs a task on a goroutine of its own, so that it can be left behind.
func (w worker[In, Out]) perform(o order, mustStop func() bool) (r reply) {
	defer func() { r.Stop = stopOf(w.ctx) }()
	if stopOf(w.ctx) != running {
		return reply{Outcome: notStarted}
	}
	earlier := firstOverrun()
	if earlier != nil {
		return reply{Outcome: notStarted, Busy: &earlier.overrun}
	}
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	if o.Timeout > 0 {
		var release context.CancelFunc
		ctx, release = context.WithTimeout(ctx, o.Timeout)
		defer release()
	}
	done, ticker := make(chan struct{}), time.NewTicker(pollInterval)
	defer ticker.Stop()
	var result reply
	go func() {
		defer close(done)
		w.call(ctx, o, &result)
	}()
	for {
		select {
		case <-done:
			return result
		case <-ctx.Done():
			select {
			case <-done:
				return result
			case <-time.After(grace):
				left := overrun{o.Task, o.Timeout}
				addOverrun(left, done)
				return reply{Outcome: w.outcomeOf(ctx), Busy: &left}
			}
		case <-ticker.C:
			if o.Timeout > 0 {
				call.NoteProgress() // The task has a limit of its own, so it is no hang.
			}
			if mustStop() {
				cancel()
			}
		}
	}
}

// outcomeOf tells from a task's context whether its result counts. Once the context has ended, the task may have returned only a part of its work.
func (w worker[In, Out]) outcomeOf(ctx context.Context) outcome {
	switch {
	case stopOf(w.ctx) >= cancelled, errors.Is(ctx.Err(), context.Canceled):
		return undone
	case ctx.Err() != nil, isPastDeadline(ctx):
		return timedOut
	}
	return returned
}

var goexitReply = failed(errors.New("runtime.Goexit ended the task early"))

// call stores the reply in r, since runtime.Goexit would keep it from returning one.
func (w worker[In, Out]) call(ctx context.Context, o order, r *reply) {
	core.NoteTask(o.Task, o.Journalled)
	*r = goexitReply
	defer func() {
		if value := recover(); value != nil {
			text := []string{fmt.Sprint("panic: ", value)}
			for _, frame := range traceback.UserFrames(traceback.Stack()) {
				text = append(text, fmt.Sprintf("    %s  %s", frame.Function, frame.Place))
			}
			*r = failed(errors.New(strings.Join(text, "\n")))
		}
		outcome := w.outcomeOf(ctx)
		if outcome != returned {
			*r = reply{Outcome: outcome}
		}
		core.NoteTask(core.NoTask, false)
	}()
	var value []byte
	err := errhandler.Try(func() error {
		in, err := codec.Decode[In](o.Input)
		if err != nil {
			return err
		}
		out, err := w.fn(ctx, in)
		if err == nil {
			value, err = codec.Encode(out)
		}
		return err
	})
	if err != nil {
		*r = failed(err)
		return
	}
	*r = reply{Value: value}
}
