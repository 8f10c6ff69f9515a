package tasks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/report"
)

const (
	// lookEvery is how often a rank that is at a task looks for the last order.
	lookEvery = 20 * time.Millisecond
	// grace is how long a task gets to return once its context has ended.
	grace = 100 * time.Millisecond
)

type worker[In, Out any] struct {
	ctx  context.Context
	fn   func(context.Context, In) (Out, error)
	line *line
}

func (w worker[In, Out]) serve() (*ending, error) {
	recalled := func() bool {
		_, there, err := comm.Iprobe[byte](w.line.Comm, 0, 0)
		return there || err != nil
	}
	for {
		// Even once ctx has ended, it is rank 0 that says when Map is over.
		o, _, err := comm.RecvValue[order](context.Background(), w.line.Comm, 0, 0)
		var r reply
		switch {
		case errors.Is(err, errhandler.ErrValueTooLarge):
			r = failed(fmt.Errorf("the input: %w", err))
		case err != nil || o.End != nil:
			return o.End, err
		default:
			r = w.perform(o, recalled)
		}
		if err := comm.SendValue(w.line.Comm, r, 0, 0); err != nil {
			return nil, err
		}
	}
}

// perform runs a task on a goroutine of its own, so that it can be left behind.
func (w worker[In, Out]) perform(o order, recalled func() bool) (r reply) {
	defer func() { r.Stop = stopOf(w.ctx) }()
	if w.ctx.Err() != nil {
		return reply{Undone: true}
	}
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	if o.Timeout > 0 {
		var release context.CancelFunc
		ctx, release = context.WithTimeoutCause(ctx, o.Timeout, errTimeout)
		defer release()
	}
	done, looks := make(chan reply, 1), time.NewTicker(lookEvery)
	defer looks.Stop()
	go w.call(ctx, o.Input, done)
	for {
		select {
		case r := <-done:
			return judge(ctx, r)
		case <-ctx.Done():
			select {
			case r := <-done:
				return judge(ctx, r)
			case <-time.After(grace):
				return judge(ctx, failed(ctx.Err()))
			}
		case <-looks.C:
			if o.Timeout > 0 {
				call.NoteProgress() // The task has a limit of its own, so it is no hang.
			}
			if recalled() {
				cancel()
			}
		}
	}
}

var errTimeout = errors.New("the task has timed out")

// judge does not blame a task for a failure that may follow from a cancellation.
func judge(ctx context.Context, r reply) reply {
	switch {
	case errors.Is(context.Cause(ctx), errTimeout):
		return reply{TimedOut: true}
	case ctx.Err() != nil && r.Failure != nil:
		return reply{Undone: true}
	}
	return r
}

var exited = failed(errors.New("runtime.Goexit ended the task early"))

func (w worker[In, Out]) call(ctx context.Context, input []byte, done chan<- reply) {
	r := exited
	defer func() {
		if value := recover(); value != nil {
			text := []string{fmt.Sprint("panic: ", value)}
			for _, frame := range report.UserFrames(report.Stack()) {
				text = append(text, fmt.Sprintf("    %s  %s", frame.Function, frame.Place))
			}
			r = failed(errors.New(strings.Join(text, "\n")))
		}
		done <- r
	}()
	var value []byte
	err := errhandler.Try(func() error {
		in, err := decode[In](input)
		if err != nil {
			return err
		}
		out, err := w.fn(ctx, in)
		if err == nil {
			value, err = encode(out)
		}
		return err
	})
	if err != nil {
		r = failed(err)
		return
	}
	r = reply{Value: value}
}
