package tasks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// A worker has one order at a time, and answers each with one reply, or with two if the first is Busy.
// One that is stillRunning may come before them. The last order comes at any moment, needs no reply, and cancels a task that is under way.

type order struct {
	Task       int
	Input      []byte
	Timeout    time.Duration
	Journalled bool
	// End is set in the last.
	End *ending
}

type reply struct {
	Outcome outcome
	Value   []byte
	Failure *wire.Failure
	// Stop is the worker's own reason to end Map.
	Stop stop
	// Busy is set if a task has outlasted its context and is still running. The rank sends another reply once it is free, or Map is over.
	Busy *overrun
}

// outcome says what has become of an order.
type outcome uint8

const (
	// The task has a Value or a Failure.
	returned outcome = iota
	timedOut
	// The task has run, but Map's context has ended under it, so it has no result.
	undone
	notStarted
	// The task goes on, and the reply only brings the worker's Stop.
	stillRunning
)

// overrun describes a task that has outlasted its context. It may belong to an earlier Map.
type overrun struct {
	Task    int
	Timeout time.Duration
}

// ending is how Map ends on all ranks.
type ending struct {
	Stop stop
	// Journal is a failure of the one at Path.
	Journal *wire.Failure
	Path    string
}

// stop is why Map ends early, as it travels. Of several reasons, the highest counts.
type stop uint8

const (
	running stop = iota
	// No task starts any more, but those that are running may finish.
	windingDown
	cancelled
	expired
)

var errWindingDown = fmt.Errorf("the job is winding down: %w", context.Canceled)

func stopOf(ctx context.Context) stop {
	err := ctx.Err()
	switch {
	case errors.Is(err, context.DeadlineExceeded), isPastDeadline(ctx):
		return expired
	case err != nil:
		return cancelled
	case event.WindDownPending():
		return windingDown
	}
	return running
}

// isPastDeadline can be true before ctx has ended, and a task may go by the deadline with a timer of its own.
func isPastDeadline(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return has && !time.Now().Before(deadline)
}

func (s stop) err() error {
	return [...]error{nil, errWindingDown, context.Canceled, context.DeadlineExceeded}[s]
}

func failed(err error) reply { return reply{Failure: new(wire.FailureOf(err))} }
